-- Queues a term of Moodle's log for the logstore_xapi plugin, which then sends it as statements. Run it in Moodle's
-- database. Unlike `forewarn import site-log`, it cannot be undone. It is for PostgreSQL and logstore_xapi 5.0.1.
--
-- The plugin's own Historic Log page sends only 30 events an hour by default, and its guide omits `type`, without which
-- a row is never sent. Cron sends one batch a minute, so raise "Maximum batch size" until the queue is empty. Copied
-- rows bypass the plugin's choice of events: filter by `eventname` if you turned some off.
BEGIN;

INSERT INTO mdl_logstore_xapi_log
    (eventname, component, action, target, objecttable, objectid, crud, edulevel, contextid, contextlevel,
     contextinstanceid, userid, courseid, relateduserid, anonymous, other, timecreated, origin, ip, realuserid, type)
SELECT eventname, component, action, target, objecttable, objectid, crud, edulevel, contextid, contextlevel,
     contextinstanceid, userid, courseid, relateduserid, anonymous, other, timecreated, origin, ip, realuserid, 0
FROM mdl_logstore_standard_log
-- Replace the two Unix times with the start of term and the time when the plugin was enabled.
WHERE courseid > 1 AND timecreated BETWEEN 1793577600 AND 1799366400;

-- Moodle stores `other` as JSON by default, but the plugin reads it with PHP's unserialize(). Without this conversion,
-- forum replies fail, completions are sent as "uncompleted", and SCORM scores are unreadable. Nested values are null.
-- On MySQL or MariaDB, omit this statement, and exclude the components mod_scorm and mod_forum and the target
-- course_module_completion above.
UPDATE mdl_logstore_xapi_log
SET other = (
    SELECT format('a:%s:{%s}', count(*), string_agg(
        format('s:%s:"%s";', octet_length(key), key) || CASE json_typeof(value)
            WHEN 'string' THEN format('s:%s:"%s";', octet_length(value #>> '{}'), value #>> '{}')
            WHEN 'number' THEN format(CASE WHEN value::text ~ '^-?[0-9]+$' THEN 'i:%s;' ELSE 'd:%s;' END, value)
            WHEN 'boolean' THEN format('b:%s;', value::text::boolean::int)
            ELSE 'N;'
        END, ''))
    FROM json_each(other::json)
)
WHERE other LIKE '{%';

COMMIT;
