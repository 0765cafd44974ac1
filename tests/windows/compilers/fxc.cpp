// An fxc for the tests: its command line and files around the real d3dcompiler_47.dll, which does
// all the compiling.

#include <d3dcompiler.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <list>
#include <map>
#include <string>
#include <vector>

static void require(bool condition, const std::string &what) {
  if (!condition) {
    fprintf(stderr, "fxc failed: %s\n", what.c_str());
    exit(1);
  }
}

static std::string bytes(ID3DBlob *blob) {
  return {static_cast<const char *>(blob->GetBufferPointer()), blob->GetBufferSize()};
}

static bool load(const std::string &path, std::string &content) {
  FILE *file = fopen(path.c_str(), "rb");
  if (!file)
    return false;
  for (int byte; (byte = getc(file)) != EOF;)
    content += char(byte);
  fclose(file);
  return true;
}

static void save(const std::string &path, const std::string &content) {
  FILE *file = fopen(path.c_str(), "wb");
  require(file && fwrite(content.data(), 1, content.size(), file) == content.size(), "cannot write " + path);
  fclose(file);
}

// The library's own handler knows no search folders.
struct Includes : ID3DInclude {
  std::vector<std::string> folders;
  std::list<std::string> texts;

  HRESULT STDMETHODCALLTYPE Open(D3D_INCLUDE_TYPE, const char *name, const void *, const void **text, UINT *size) override {
    for (const std::string &folder : folders)
      if (load(folder + name, texts.emplace_back())) {
        *text = texts.back().data();
        *size = texts.back().size();
        return S_OK;
      }
    return E_FAIL;
  }

  HRESULT STDMETHODCALLTYPE Close(const void *) override { return S_OK; }
};

int main(int argc, char **argv) {
  const std::map<std::string, UINT> switches{
      {"nologo", 0}, {"Zi", D3DCOMPILE_DEBUG}, {"Od", D3DCOMPILE_SKIP_OPTIMIZATION},
      {"O3", D3DCOMPILE_OPTIMIZATION_LEVEL3}, {"WX", D3DCOMPILE_WARNINGS_ARE_ERRORS},
      {"Zpr", D3DCOMPILE_PACK_MATRIX_ROW_MAJOR}};
  std::map<std::string, std::string> options{{"E", "main"}};
  std::list<std::string> defined;
  std::vector<D3D_SHADER_MACRO> macros;
  Includes includes;
  std::string source;
  UINT flags = 0;
  std::vector<std::string> words;
  for (int i = 1; i < argc; i++) {
    if (argv[i][0] != '@') {
      words.push_back(argv[i]);
      continue;
    }
    std::ifstream file(argv[i] + 1);
    for (std::string word; file >> word;) words.push_back(word);
  }
  for (size_t i = 0; i < words.size(); i++) {
    std::string word = words[i];
    if (word[0] != '/' && word[0] != '-') {
      source = word;
    } else if (switches.count(word.substr(1))) {
      flags |= switches.at(word.substr(1));
    } else {
      std::string name = word.substr(1, word[1] == 'F' ? 2 : 1), value = word.substr(1 + name.size());
      require(!value.empty() || i + 1 < words.size(), word + " lacks its value");
      options[name] = value = value.empty() ? words[++i] : value;
      size_t equals = value.find('=');
      if (name == "I")
        includes.folders.push_back(value + "\\");
      if (name == "D")
        macros.push_back({defined.emplace_back(value.substr(0, equals)).c_str(),
                          defined.emplace_back(equals == value.npos ? "1" : value.substr(equals + 1)).c_str()});
    }
  }
  macros.push_back({});
  includes.folders.insert(includes.folders.begin(), source.substr(0, source.find_last_of("/\\") + 1));

  std::string text;
  require(load(source, text), "cannot read " + source);
  ID3DInclude *handler = options.count("I") ? &includes : D3D_COMPILE_STANDARD_FILE_INCLUDE;
  ID3DBlob *code = nullptr, *errors = nullptr, *listing = nullptr;
  HRESULT status = D3DCompile(text.data(), text.size(), source.c_str(), macros.data(), handler,
                              options["E"].c_str(), options["T"].c_str(), flags, 0, &code, &errors);
  if (errors)
    fputs(bytes(errors).c_str(), stderr);
  if (FAILED(status))
    return 1;
  if (options.count("Fo"))
    save(options["Fo"], bytes(code));
  if (options.count("Fc") && SUCCEEDED(D3DDisassemble(code->GetBufferPointer(), code->GetBufferSize(), 0, 0, &listing)))
    save(options["Fc"], bytes(listing).c_str());
}
