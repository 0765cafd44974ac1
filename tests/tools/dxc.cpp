// A dxc for the tests: its command line and files around the real libdxcompiler, which it loads
// late, as the real program does. The library does all the compiling and names the side outputs.

#include "dxcapi.h"

#include <clocale>
#include <cstdio>
#include <map>
#include <set>

using Options = std::map<std::string, std::string>;

static void require(bool condition, const std::string &what) {
  if (!condition) {
    fprintf(stderr, "dxc failed : %s\n", what.c_str());
    exit(1);
  }
}

static std::wstring wide(const std::string &text) { return (wchar_t *)CA2W(text.c_str()); }

static std::string bytes(IDxcBlob *blob) {
  CComPtr<IDxcBlobUtf8> text;
  if (SUCCEEDED(blob->QueryInterface(IID_PPV_ARGS(&text))))
    return {text->GetStringPointer(), text->GetStringLength()};
  return {(const char *)blob->GetBufferPointer(), blob->GetBufferSize()};
}

static void save(const std::string &path, const std::string &content) {
  std::ofstream file(path, std::ios::binary);
  require(bool(file << content << std::flush), "cannot write " + path);
}

// Returns one part of a result, and writes it if the library gave it a name.
static std::string deliver(IDxcResult *result, DXC_OUT_KIND kind, const std::string &folder = "") {
  CComPtr<IDxcBlob> blob;
  CComPtr<IDxcBlobWide> name;
  if (!result->HasOutput(kind) || FAILED(result->GetOutput(kind, IID_PPV_ARGS(&blob), &name)))
    return "";
  if (name && name->GetStringLength() > 0)
    save(folder + (char *)CW2A(name->GetStringPointer()), bytes(blob));
  return bytes(blob);
}

static std::string header(const std::string &object, const std::string &variable) {
  std::string text = "const unsigned char " + variable + "[] = {";
  for (unsigned char byte : object)
    text += std::to_string(byte) + ",";
  return text + "};\n";
}

static void deliver_all(IDxcCompiler3 *compiler, IDxcResult *result, Options &options) {
  CComPtr<IDxcBlob> blob;
  require(SUCCEEDED(result->GetResult(&blob)) && blob, "no result");
  if (options.count("-P"))
    return save(options["-Fi"], bytes(blob));
  if (options.count("-MF"))
    return save(options["-MF"], bytes(blob));
  std::string object = deliver(result, DXC_OUT_OBJECT);
  for (auto kind : {DXC_OUT_REFLECTION, DXC_OUT_ROOT_SIGNATURE, DXC_OUT_SHADER_HASH})
    deliver(result, kind);
  if (options.count("-Fd"))
    deliver(result, DXC_OUT_PDB, options["-Fd"].back() == '/' ? options["-Fd"] : "");
  if (options.count("-Fh"))
    save(options["-Fh"], header(object, options.count("-Vn") ? options["-Vn"] : "g_main"));
  if (options.count("-Fc")) {
    DxcBuffer buffer{object.data(), object.size(), 0};
    CComPtr<IDxcResult> listing;
    require(SUCCEEDED(compiler->Disassemble(&buffer, IID_PPV_ARGS(&listing))), "no listing");
    save(options["-Fc"], deliver(listing, DXC_OUT_DISASSEMBLY));
  }
}

// How many of the words after a flag are its values.
static int values_of(const std::string &flag) {
  const std::pair<int, std::string> rows[] = {
      {1, " -D -E -Fc -Fd -Fe -Fh -Fi -Fo -Fre -Frs -Fsh -HV -I -MF -T -Vn -auto-binding-space"
          " -default-linkage -denorm -encoding -exports -force-rootsig-ver -fspv-max-id"
          " -rootsig-define -setprivate -setrootsignature -validator-version "},
      {2, " -fvk-b-shift -fvk-s-shift -fvk-t-shift -fvk-u-shift -fvk-bind-globals"
          " -fvk-bind-counter-heap -fvk-bind-resource-heap -fvk-bind-sampler-heap "},
      {4, " -fvk-bind-register -vkbr "}};
  for (auto &[count, flags] : rows)
    if (flags.find(" " + flag + " ") != std::string::npos)
      return count;
  return 0;
}

int main(int argc, char **argv) {
  setlocale(LC_ALL, "C.UTF-8");
  void *library = dlopen("libdxcompiler.so", RTLD_LAZY);
  require(library, "cannot load libdxcompiler.so");
  auto create = (DxcCreateInstanceProc)dlsym(library, "DxcCreateInstance");
  CComPtr<IDxcUtils> utils;
  CComPtr<IDxcCompiler3> compiler;
  CComPtr<IDxcIncludeHandler> includes;
  require(SUCCEEDED(create(CLSID_DxcUtils, IID_PPV_ARGS(&utils))) &&
              SUCCEEDED(create(CLSID_DxcCompiler, IID_PPV_ARGS(&compiler))) &&
              SUCCEEDED(utils->CreateDefaultIncludeHandler(&includes)),
          "cannot start");

  // The library refuses the flags that belong to the program.
  const std::set<std::string> own{"-Fc", "-Fh", "-Vn"};
  Options options;
  std::vector<std::wstring> words;
  std::string source;
  for (int i = 1; i < argc; i++) {
    std::string word = argv[i];
    if (word == "--version")
      return puts("dxc test driver") < 0;
    if (word.empty() || word == "-nologo")
      continue;
    if (word[0] != '-')
      source = word;
    int last = std::min(i + values_of(word), argc - 1);
    options[word] = argv[last];
    for (int at = i; at <= last && !own.count(word); at++)
      words.push_back(wide(argv[at]));
    i = last;
  }
  std::vector<LPCWSTR> args;
  for (auto &word : words)
    args.push_back(word.c_str());

  CComPtr<IDxcBlobEncoding> text;
  require(SUCCEEDED(utils->LoadFile(wide(source).c_str(), nullptr, &text)), "cannot read " + source);
  DxcBuffer buffer{text->GetBufferPointer(), text->GetBufferSize(), 0};
  CComPtr<IDxcResult> result;
  HRESULT status = compiler->Compile(&buffer, args.data(), args.size(), includes, IID_PPV_ARGS(&result));
  require(SUCCEEDED(status) && SUCCEEDED(result->GetStatus(&status)), "cannot compile");
  fputs(deliver(result, DXC_OUT_ERRORS).c_str(), stderr);
  if (FAILED(status))
    return 5;
  deliver_all(compiler, result, options);
}
