"""The ways in which editors and shells save one text."""

SAVINGS = {
    "plain": str.encode,
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"\n{text}".replace("\n", "\n \n\n").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "all of Notepad's": lambda text: f"\n{text}\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell's UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}
