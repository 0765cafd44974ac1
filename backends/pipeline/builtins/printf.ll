; OpenCL's printf on NVIDIA's GPUs. OpenCL C cannot declare a va_list, so this part is in IR.
; LLVM packs variadic arguments just as the driver's vprintf wants them.

declare i32 @vprintf(ptr, ptr)

define i32 @printf(ptr addrspace(4) %format, ...) {
  %list = alloca ptr
  call void @llvm.va_start(ptr %list)
  %arguments = load ptr, ptr %list
  %text = addrspacecast ptr addrspace(4) %format to ptr
  %count = call i32 @vprintf(ptr %text, ptr %arguments)
  call void @llvm.va_end(ptr %list)
  %status = ashr i32 %count, 31
  ret i32 %status
}
