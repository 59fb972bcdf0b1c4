/** Escapes the characters that Python's re.escape does. The result also suits a RegExp without the flag u. */
export const escapeForRegex = (text: string): string => text.replace(/[()[\]{}?*+\-|^$\\.&~# \t\n\r\v\f]/g, '\\$&');
