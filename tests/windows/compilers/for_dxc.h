// What tests/tools/dxc.cpp takes from dxc's adapter for Linux, for MinGW.

#include <windows.h>

#include <fstream>
#include <string>
#include <unknwn.h>
#include <vector>

#define _Maybenull_

// MinGW has no __declspec(uuid).
constexpr GUID guid_of(const char *text) {
  unsigned char bytes[16] = {};
  for (int digits = 0; *text; text++)
    if (*text != '-') {
      int digit = *text <= '9' ? *text - '0' : (*text | 32) - 'a' + 10;
      bytes[digits / 2] = bytes[digits / 2] * 16 + digit;
      digits++;
    }
  auto pair = [&](int at) { return (unsigned short)(bytes[at] << 8 | bytes[at + 1]); };
  return {(unsigned long)pair(0) << 16 | pair(2), pair(4), pair(6),
          {bytes[8], bytes[9], bytes[10], bytes[11], bytes[12], bytes[13], bytes[14], bytes[15]}};
}
#define CROSS_PLATFORM_UUIDOF(type, text)                  \
  struct type;                                             \
  template <> inline const GUID &__mingw_uuidof<type>() {  \
    static const GUID id = guid_of(text);                  \
    return id;                                             \
  }                                                        \
  template <> inline const GUID &__mingw_uuidof<type *>() { return __mingw_uuidof<type>(); }

// The program is too short-lived to release anything.
template <class T> struct CComPtr {
  T *object = nullptr;
  T **operator&() { return &object; }
  T *operator->() const { return object; }
  operator T *() const { return object; }
};

struct CA2W {
  wchar_t text[4096] = {};
  explicit CA2W(const char *narrow) { MultiByteToWideChar(CP_ACP, 0, narrow, -1, text, 4096); }
  operator wchar_t *() { return text; }
};

struct CW2A {
  char text[4096] = {};
  explicit CW2A(const wchar_t *wide) { WideCharToMultiByte(CP_ACP, 0, wide, -1, text, 4096, 0, 0); }
  operator char *() { return text; }
};

#define dlopen(name, flags) LoadLibraryA("dxcompiler.dll")
#define dlsym(library, name) GetProcAddress((HMODULE)library, name)
