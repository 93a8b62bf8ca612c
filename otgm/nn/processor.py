"""What the processor is, which decides the fastest way to multiply matrices."""

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

# Torch multiplies with MKL, which is the fastest on Intel's processors. On AMD's, OpenBLAS and oneDNN are.
ON_AMD = get_host_cpu_name().startswith("znver")
HAS_AVX512 = get_host_cpu_features().get("avx512f", False)
