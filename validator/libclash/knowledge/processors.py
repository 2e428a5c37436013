"""x86-64 processors: what each level adds, and how programs find out which one they run on."""

import re

from libclash.model.machine import CpuLevel

USUAL_LEVEL = CpuLevel.V2
"""What packages may count on. RHEL 9 and NumPy 2.4 need it."""
ADDITIONS = {CpuLevel.V2: "SSSE3, SSE4 or POPCNT", CpuLevel.V3: "AVX, AVX2, FMA or BMI2", CpuLevel.V4: "AVX-512"}
QEMU_MODELS = {
    CpuLevel.BASELINE: "qemu64,-pni,-cx16,-lahf-lm",
    CpuLevel.V2: "Nehalem",
    CpuLevel.V3: "max,-avx512f",
}
"""qemu does not emulate AVX-512, so it has no model for the highest level."""

ASKING_SYMBOL = re.compile(
    r"cpuid|cpu_?(feature|info|support|has|have|model|indicator|capab|isa|flags|detect|check)|getauxval|ia32cap"
    r"|(has|have|supports?)_?(avx|sse|fma)",
    re.IGNORECASE,
)
"""How the functions and the modules that test the processor are named."""
ASKING_STRINGS = (b"cpuinfo", b"__cpu_features__")
ASKING_WORDS = ("cpuinfo", "__cpu_features__", "cpuid", "archspec")
"""Python code that holds one of these tests the processor."""
FEATURE_WORDS = ("avx", "AVX", "sse4", "SSE4")
CONDA_LEVEL_PACKAGES = ("_x86_64-microarch-level", "__archspec")
"""A conda package that requires one of these is installed only where its code runs."""
