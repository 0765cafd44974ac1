// A program that calls libdxcompiler, and prints all that it sees.
// usage: dxc_program 3|older|extended|preprocess SOURCE ARGS...

#ifdef _WIN32
#include <windows.h>
// MinGW has no __declspec(uuid).
template <class T> const GUID &parsed(const wchar_t *text) {
  static GUID id;
  IIDFromString(text, &id);
  return id;
}
#define CROSS_PLATFORM_UUIDOF(name, text) \
  struct name; \
  template <> const GUID &__mingw_uuidof<name>() { return parsed<name>(L"{" text "}"); } \
  template <> const GUID &__mingw_uuidof<name *>() { return __mingw_uuidof<name>(); }
#define _Maybenull_
#endif
#include "dxcapi.h"

#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

static IDxcUtils *utils;

template <class T> static T *as(IUnknown *object) {
  T *found = nullptr;
  return SUCCEEDED(object->QueryInterface(__uuidof(T), (void **)&found)) ? found : nullptr;
}

static void print(const char *what, IDxcBlob *blob) {
  printf("%s:", what);
  if (blob) {
    if (auto text = as<IDxcBlobEncoding>(blob)) {
      BOOL known = 0;
      UINT32 page = 0;
      text->GetEncoding(&known, &page);
      printf(" page %d %u", (int)known, page);
    }
    if (auto text = as<IDxcBlobUtf8>(blob))
      printf(" utf8 %u %s", (unsigned)text->GetStringLength(), text->GetStringPointer());
    if (auto text = as<IDxcBlobWide>(blob))
      printf(" wide %u %ls", (unsigned)text->GetStringLength(), text->GetStringPointer());
    printf(" null %d ", !blob->GetBufferPointer());
    for (size_t at = 0; at < blob->GetBufferSize(); at++)
      printf("%02x", ((unsigned char *)blob->GetBufferPointer())[at]);
  }
  puts("");
}

struct Handler : IDxcIncludeHandler {
  HRESULT QueryInterface(REFIID, void **) override { return E_NOINTERFACE; }
  ULONG AddRef() override { return 1; }
  ULONG Release() override { return 1; }
  HRESULT LoadSource(LPCWSTR name, IDxcBlob **blob) override {
    printf("load %ls\n", name);
    return utils->LoadFile(name, nullptr, (IDxcBlobEncoding **)blob);
  }
};

static void print_all(IDxcOperationResult *first) {
  HRESULT status = 1;
  IDxcBlob *object = nullptr;
  IDxcBlobEncoding *errors = nullptr;
  first->GetStatus(&status), first->GetResult(&object), first->GetErrorBuffer(&errors);
  printf("status %x\n", (unsigned)status);
  print("result", object), print("errors", errors);
  auto result = as<IDxcResult>(first);
  if (FAILED(status) || !result)
    return;
  printf("primary %d of %u\n", result->PrimaryOutput(), result->GetNumOutputs());
  for (int kind = 0; kind < 16; kind++) {
    IDxcBlob *blob = nullptr;
    IDxcBlobWide *name = nullptr;
    HRESULT found = result->GetOutput((DXC_OUT_KIND)kind, __uuidof(IDxcBlob), (void **)&blob, &name);
    printf("kind %d: %d %x %d\n", kind, (int)result->HasOutput((DXC_OUT_KIND)kind), (unsigned)found,
           result->GetOutputByIndex(kind));
    print("output", blob), print("name", name);
  }
  // The library itself reads a stored blob too.
  IDxcBlobWide *wide = nullptr;
  if (errors && SUCCEEDED(utils->GetBlobAsWide(errors, &wide)))
    print("converted", wide);
}

int main(int argc, char **argv) {
  std::vector<std::wstring> words;
  for (int i = 2; i < argc; i++)
    words.emplace_back(argv[i], argv[i] + strlen(argv[i]));
  std::vector<LPCWSTR> args;
  for (auto &word : words)
    args.push_back(word.c_str());

  IDxcCompiler3 *compiler = nullptr;
  IDxcBlobEncoding *source = nullptr;
  if (FAILED(DxcCreateInstance(CLSID_DxcUtils, __uuidof(IDxcUtils), (void **)&utils)) ||
      FAILED(DxcCreateInstance(CLSID_DxcCompiler, __uuidof(IDxcCompiler3), (void **)&compiler)) ||
      FAILED(utils->LoadFile(args[0], nullptr, &source)))
    return 1;
  auto older = as<IDxcCompiler>(compiler);
  UINT32 major = 0, minor = 0;
  as<IDxcVersionInfo>(compiler)->GetVersion(&major, &minor);
  printf("version %u.%u, one object %d\n", major, minor, as<IUnknown>(older) == as<IUnknown>(compiler));

  std::string way = argv[1];
  if (way == "extended") {
    const GUID language_extensions{0x282a56b4, 0x3f56, 0x4360, {0x98, 0xc7, 0x9e, 0xa0, 0x4a, 0x75, 0x22, 0x72}};
    void *extensions = nullptr;
    printf("extensions %x\n", (unsigned)compiler->QueryInterface(language_extensions, &extensions));
  }
  Handler handler;
  IDxcOperationResult *result = nullptr;
  DxcBuffer buffer{source->GetBufferPointer(), source->GetBufferSize(), 0};
  // The older methods get the last argument as the value of the macro SCALE.
  DxcDefine define{L"SCALE", args.back()};
  HRESULT returned;
  if (way == "older")
    returned = older->Compile(source, args[0], L"main", L"ps_6_0", &args[1], args.size() - 2, &define, 1, &handler, &result);
  else if (way == "preprocess")
    returned = older->Preprocess(source, args[0], nullptr, 0, &define, 1, &handler, &result);
  else
    returned = compiler->Compile(&buffer, args.data(), args.size(), &handler, __uuidof(IDxcResult), (void **)&result);
  printf("returned %x\n", (unsigned)returned);
  if (result)
    print_all(result);
}
