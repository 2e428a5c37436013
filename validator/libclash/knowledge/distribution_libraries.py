"""Libraries that no wheel tag promises, but that every large Linux distribution offers under one name.

A wheel that needs one of these works once its user installs a system package. Libraries whose SONAME differs between
distributions, such as OpenSSL's, ICU's or FFmpeg's, do not belong here: a wheel must bundle those.
"""

import re

_DISPLAY = r"X[A-Za-z0-9]+(-xcb)?|xcb(-[\w-]+)?|xkb(common(-x11)?|file)|xshmfence|wayland-\w+|decor-0|mtdev|input"
_GRAPHICS = r"EGL|GLX|GLU|GLESv2|OpenGL|GLdispatch|OSMesa|gbm|drm(_\w+)?|va(-drm|-x11)?|vdpau"
_DESKTOP = (
    r"fontconfig|freetype|harfbuzz|fribidi|dbus-1|(gio|gmodule|gdk_pixbuf)-2\.0|g[td]k-(3|x11-2\.0)|pango\w*-1\.0"
    r"|cairo(-gobject)?|atk(-bridge)?-[12]\.0|atspi|cups|secret-1|notify|nss3|nssutil3|smime3|nspr4|plc4|plds4"
)
_SOUND = r"asound|pulse(-simple|-mainloop-glib)?|jack|pipewire-0\.3|gst\w*-1\.0|speechd|sndfile"
_SYSTEM = (
    r"gomp|uuid|crypt|numa|udev|systemd|usb-1\.0|pcsclite|odbc(inst)?|gssapi_krb5|krb5|k5crypto|com_err|keyutils"
    r"|bz2|lzma|zstd|brotli(dec|enc|common)|sqlite3|tinfo|ncursesw?|selinux|cap|elf|ibverbs|rdmacm"
)
_WELL_KNOWN = re.compile(rf"lib({_DISPLAY}|{_GRAPHICS}|{_DESKTOP}|{_SOUND}|{_SYSTEM})\.so(\.\d+)*")


def is_well_known(soname: str) -> bool:
    return bool(_WELL_KNOWN.fullmatch(soname))
