-- Prints which file has the last word on each of our parameters. It prints no values, which may be secret.
SELECT DISTINCT ON (lower(name)) lower(name), sourcefile
FROM pg_file_settings
WHERE lower(name) IN (SELECT name FROM pg_file_settings WHERE sourcefile LIKE '%/conf.d/provisioning.conf')
ORDER BY lower(name), seqno DESC;
