-- Prints one line about this database. Counting reads every table.
SELECT format('%s: %s tables, %s rows', current_database(), count(*), coalesce(sum(
  substring(query_to_xml(format('SELECT count(*) FROM ONLY %I.%I', schemaname, tablename), false, true, '')::text, '<count>(\d+)')::bigint
), 0))
FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema');
