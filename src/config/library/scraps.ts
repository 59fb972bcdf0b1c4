/** What editors, file managers, Python and git leave in a folder. */
const SCRAP = /^(\.DS_Store|\._.+|Thumbs\.db|.+~|#.+#|\.#.+|\..+\.sw[a-p]|.+\.kate-swp|__pycache__|\.git)$/;

/** True for the name of a file or folder that is never sent to a server. */
export const isScrap = (name: string): boolean => SCRAP.test(name);
