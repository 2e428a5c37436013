@echo off
rem Runs libclash in an environment of its own, which is removed afterwards. The caller's Python plays no part.
setlocal

rem libclash comes from the channel that this launcher came from.
set "records=%~dp0..\conda-meta"
set "channel=conda-forge"
set "query=(Get-Content -Raw (Join-Path $env:records 'libclash-launcher-*.json') | ConvertFrom-Json).url -replace '/noarch/[^/]*$'"
for /f "usebackq delims=" %%C in (`powershell -NoProfile -Command "%query%"`) do set "channel=%%C"
set "scratch=%TEMP%\libclash-%RANDOM%%RANDOM%"

rem A cross-build points this at the target platform.
set "CONDA_SUBDIR="

call micromamba create --quiet --yes --no-pyc --prefix "%scratch%" --root-prefix "%TEMP%\libclash-launcher" ^
    --override-channels --channel "%channel%" --channel conda-forge "libclash==@VERSION@" 1>&2
if errorlevel 1 (
    echo libclash could not be installed, so nothing was checked 1>&2
    exit /b 2
)

"%scratch%\python.exe" -I -m libclash %*
set "status=%errorlevel%"
rmdir /s /q "%scratch%"
exit /b %status%
