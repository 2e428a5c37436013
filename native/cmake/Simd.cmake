# The CPU kernels are compiled once for each instruction set. cpu/select.c picks one at run time.
include(CheckCSourceCompiles)

function(add_cpu_kernels name)
  add_library(cpu_${name} OBJECT
    cpu/attention.c cpu/backend.c cpu/cast.c cpu/full.c cpu/gather.c cpu/indices.c cpu/mse_loss.c)
  target_compile_definitions(cpu_${name} PRIVATE TL_SIMD=${name})
  target_compile_options(cpu_${name} PRIVATE -ffp-contract=fast -fno-trapping-math ${ARGN})
  target_link_libraries(cpu_${name} PRIVATE OpenMP::OpenMP_C)
  target_sources(_core PRIVATE $<TARGET_OBJECTS:cpu_${name}>)
endfunction()

add_cpu_kernels(baseline)
check_c_source_compiles("
  #ifndef __x86_64__
  #error
  #endif
  int main(void) { return __builtin_cpu_supports(\"avx512dq\"); }" TENSORLET_X86_DISPATCH)
if(TENSORLET_X86_DISPATCH)
  add_cpu_kernels(avx2 -mavx2 -mfma)
  add_cpu_kernels(avx512 -mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(_core PRIVATE TL_X86_DISPATCH)
endif()
