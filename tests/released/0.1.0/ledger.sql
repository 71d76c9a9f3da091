SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA mission;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE mission.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE mission.artifacts (
    sha256 text NOT NULL,
    size bigint NOT NULL
);
CREATE TABLE mission.attempts (
    token text NOT NULL,
    mission_id text NOT NULL,
    task text,
    revision integer NOT NULL,
    number integer NOT NULL,
    status text NOT NULL,
    pool text,
    queue text,
    batch text,
    adapter text,
    authority text,
    worker text,
    verifier text,
    claimed_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    ended_at timestamp with time zone,
    consumed json NOT NULL,
    fingerprint text,
    report json,
    evidence json NOT NULL,
    lease_until timestamp with time zone,
    sent_at timestamp with time zone,
    takes integer NOT NULL,
    CONSTRAINT attempts_status CHECK ((status = ANY (ARRAY['claimed'::text, 'running'::text, 'reported'::text, 'held'::text, 'passed'::text, 'failed'::text, 'asked'::text, 'lost'::text, 'released'::text, 'fenced'::text, 'deferred'::text, 'consulted'::text]))),
    CONSTRAINT live_or_ended CHECK (((ended_at IS NULL) = (status = ANY (ARRAY['claimed'::text, 'running'::text, 'reported'::text, 'held'::text])))),
    CONSTRAINT running_has_lease CHECK (((status <> 'running'::text) OR (lease_until IS NOT NULL))),
    CONSTRAINT verdict_has_verifier CHECK (((status <> ALL (ARRAY['passed'::text, 'failed'::text])) OR (verifier IS NOT NULL)))
);
CREATE TABLE mission.chunks (
    sha256 text NOT NULL,
    "position" integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE mission.events (
    mission_id text NOT NULL,
    seq integer NOT NULL,
    type text NOT NULL,
    version integer NOT NULL,
    at timestamp with time zone NOT NULL,
    task text,
    body text NOT NULL,
    hash text NOT NULL
);
CREATE TABLE mission.holdings (
    mission_id text NOT NULL,
    sha256 text NOT NULL
);
CREATE TABLE mission.logs (
    token text NOT NULL,
    "position" integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE mission.members (
    id text NOT NULL,
    role text NOT NULL,
    slots integer NOT NULL,
    contract json,
    "limit" integer,
    policy json,
    model json,
    seen_at timestamp with time zone NOT NULL,
    present_until timestamp with time zone NOT NULL
);
CREATE TABLE mission.missions (
    id text NOT NULL,
    key text,
    objective text NOT NULL,
    status text NOT NULL,
    outcome text,
    revision integer NOT NULL,
    seq integer NOT NULL,
    head text NOT NULL,
    created_at timestamp with time zone,
    ended_at timestamp with time zone,
    ready integer NOT NULL,
    active integer NOT NULL,
    waiting integer NOT NULL,
    failed integer NOT NULL,
    unfinished integer NOT NULL,
    budget json NOT NULL,
    attempts integer NOT NULL,
    max_attempts integer,
    deadline timestamp with time zone,
    tokens bigint NOT NULL,
    usd double precision NOT NULL,
    hidden_failures json NOT NULL,
    sealed json NOT NULL,
    covers json NOT NULL,
    batch_size integer NOT NULL,
    ranked boolean NOT NULL,
    planning json NOT NULL,
    consulting text,
    outage text,
    outage_since timestamp with time zone,
    token text,
    blocker json,
    evaluation json,
    served_at timestamp with time zone,
    CONSTRAINT completed_is_finished CHECK (((status <> 'completed'::text) OR (unfinished = 0))),
    CONSTRAINT completed_is_verified CHECK (((status = 'completed'::text) = (NOT (outcome IS DISTINCT FROM 'verified'::text)))),
    CONSTRAINT counts_are_counts CHECK ((LEAST(ready, active, waiting, failed, unfinished, attempts) >= 0)),
    CONSTRAINT ended_has_evaluation CHECK (((outcome IS NULL) = (evaluation IS NULL))),
    CONSTRAINT ended_has_outcome CHECK (((outcome IS NULL) = (status = ANY (ARRAY['created'::text, 'running'::text, 'blocked'::text])))),
    CONSTRAINT missions_outcome CHECK ((outcome = ANY (ARRAY['verified'::text, 'objective_failed'::text, 'task_failed'::text, 'budget_exhausted'::text, 'timed_out'::text, 'cancelled'::text]))),
    CONSTRAINT missions_status CHECK ((status = ANY (ARRAY['created'::text, 'running'::text, 'blocked'::text, 'completed'::text, 'failed'::text, 'cancelled'::text])))
);
CREATE TABLE mission.notices (
    mission_id text NOT NULL,
    seq integer NOT NULL,
    status text NOT NULL,
    outcome text,
    revision integer NOT NULL,
    at timestamp with time zone NOT NULL,
    due timestamp with time zone NOT NULL,
    tries integer NOT NULL
);
CREATE TABLE mission.requests (
    mission_id text NOT NULL,
    request json NOT NULL
);
CREATE TABLE mission.scores (
    pool text NOT NULL,
    adapter text NOT NULL,
    score double precision NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE mission.steps (
    mission_id text NOT NULL,
    revision integer NOT NULL,
    id text NOT NULL,
    step json NOT NULL
);
CREATE TABLE mission.tasks (
    mission_id text NOT NULL,
    id text NOT NULL,
    revision integer NOT NULL,
    "position" integer NOT NULL,
    status text NOT NULL,
    unmet integer NOT NULL,
    priority integer NOT NULL,
    demand text NOT NULL,
    not_before timestamp with time zone,
    blocker json,
    on_fleet boolean NOT NULL,
    cause text,
    token text,
    pool text,
    attempts integer NOT NULL,
    failures integer NOT NULL,
    losses integer NOT NULL,
    repeats integer NOT NULL,
    last_failure text,
    failed_token text,
    stopped_by text,
    notes json NOT NULL,
    approved text,
    in_doubt boolean NOT NULL,
    passed_token text,
    fingerprint text,
    outputs json NOT NULL,
    CONSTRAINT blocked_has_reason CHECK (((status = 'blocked'::text) = ((blocker IS NOT NULL) OR (cause IS NOT NULL)))),
    CONSTRAINT claimed_has_token CHECK (((status <> 'claimed'::text) OR (token IS NOT NULL))),
    CONSTRAINT done_has_passed CHECK (((status <> 'done'::text) OR (passed_token IS NOT NULL))),
    CONSTRAINT needs_come_first CHECK (((status <> ALL (ARRAY['ready'::text, 'claimed'::text, 'done'::text])) OR (unmet = 0))),
    CONSTRAINT tasks_status CHECK ((status = ANY (ARRAY['pending'::text, 'ready'::text, 'blocked'::text, 'claimed'::text, 'done'::text, 'failed'::text, 'cancelled'::text])))
);
INSERT INTO mission.alembic_version VALUES ('0001');
INSERT INTO mission.artifacts VALUES ('3665812d8b7c3a96c3a98e9d542fc6b914b19586d435c647c100f9de6882a694', 220);
INSERT INTO mission.artifacts VALUES ('8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a', 208);
INSERT INTO mission.artifacts VALUES ('4e606ba25cffa67c17027230491f52452165981d249c414e4471537befc339ca', 70);
INSERT INTO mission.artifacts VALUES ('95d8a14364e01c25d5d8f7cfccb93910261dec6df7a84a4c7e483bc560317e47', 30);
INSERT INTO mission.artifacts VALUES ('e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731', 17);
INSERT INTO mission.artifacts VALUES ('0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9', 21);
INSERT INTO mission.artifacts VALUES ('a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998', 5);
INSERT INTO mission.artifacts VALUES ('fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b', 57);
INSERT INTO mission.attempts VALUES ('4504069ac646b11e8e28389bdcd10fdd', '86753548bf68912b', 'fix', 1, 1, 'passed', 'default', 'pool.default.03eed04e', NULL, 'run', 'propose', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:55.67325+00', '2026-12-26 09:51:56.079736+00', '2026-12-26 09:51:56.676297+00', '{}', '61e6fccb515ebaa5abe56d60bdc1ad7a9b802a726683a3b03f0ff9087033dba6', '{"outputs": {"mission-patches/000000-fix.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}, "exit_code": 0, "seconds": 0.128}', '[{"kind": "receipt", "label": "the work", "output": "exited with code 0"}, {"kind": "check", "label": "guard: scope, protected paths, secrets, links and size", "result": "passed", "output": "files changed: 1", "key": "repository.guard", "tree": "423a478750ec41a85933b5a5b04672d6d32c837d"}, {"kind": "check", "label": "run: test \"$(sh greet.sh World)\" = \"Hello, World.\"", "result": "passed", "key": "deliverables.fix.checks[0]", "deliverable": "fix", "tree": "423a478750ec41a85933b5a5b04672d6d32c837d"}]', NULL, '2026-12-26 09:51:56.239579+00', 1);
INSERT INTO mission.attempts VALUES ('cd15843edc4d0afd08043be8208e35f5', '86753548bf68912b', 'combined-review', 1, 1, 'passed', 'default', 'pool.default.03eed04e', NULL, 'git-combine', 'propose', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:56.676297+00', '2026-12-26 09:51:56.716172+00', '2026-12-26 09:51:57.074659+00', '{"mission-patches/000000-fix.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}', '6473eb5a839be8359405bef2be5cd05604398d4025602d2a7dd441cfa4c0d669', '{"outputs": {"change.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}, "seconds": 0.038}', '[{"kind": "receipt", "label": "the work", "output": "returned"}, {"kind": "check", "label": "guard: scope, protected paths, secrets, links and size", "result": "passed", "output": "greet.sh | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n\ndiff --git a/greet.sh b/greet.sh\nindex dee9cd7..8d30fb1 100644\n--- a/greet.sh\n+++ b/greet.sh\n@@ -1 +1 @@\n-echo \"Hello, $1\"\n+echo \"Hello, $1.\"", "key": "repository.guard", "tree": "423a478750ec41a85933b5a5b04672d6d32c837d", "changed": {"greet.sh": 2}}, {"kind": "check", "label": "run: test \"$(sh greet.sh World)\" = \"Hello, World.\"", "result": "passed", "key": "deliverables.fix.checks[0]", "deliverable": "fix", "tree": "423a478750ec41a85933b5a5b04672d6d32c837d"}, {"kind": "check", "label": "effect: something that fails at the base now passes", "result": "passed", "output": "failed at the base: run: test \"$(sh greet.sh World)\" = \"Hello, World.\"", "key": "repository.shown", "tree": "423a478750ec41a85933b5a5b04672d6d32c837d"}]', NULL, '2026-12-26 09:51:56.761103+00', 1);
INSERT INTO mission.attempts VALUES ('6df5886e3395bd280c7a828b8cb24f14', '86753548bf68912b', 'apply', 1, 1, 'passed', 'default', 'pool.default.03eed04e', NULL, 'git-apply', 'create', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:57.074659+00', '2026-12-26 09:51:57.088736+00', '2026-12-26 09:51:57.257278+00', '{"change.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}', 'ef10690f2487af84d7e2576f890f39df7620477d26fb607c2e2b9fb5fdb53714', '{"seconds": 0.064, "statement": "mission/86753548bf68912b has 229d57de117ebccdafca8069ca96bc28df43efed", "log": {"sha256": "4e606ba25cffa67c17027230491f52452165981d249c414e4471537befc339ca", "size": 70}}', '[{"kind": "statement", "label": "the worker said", "output": "mission/86753548bf68912b has 229d57de117ebccdafca8069ca96bc28df43efed"}, {"kind": "receipt", "label": "the work", "output": "returned"}, {"kind": "check", "label": "applied: the repository has the verified commit", "result": "passed", "output": "229d57de117ebccdafca8069ca96bc28df43efed on `mission/86753548bf68912b` in /tmp/tmp7yqczp5z/project/project", "key": "repository.applied", "tree": "423a478750ec41a85933b5a5b04672d6d32c837d"}]', NULL, '2026-12-26 09:51:57.161028+00', 1);
INSERT INTO mission.attempts VALUES ('95c28aa99eafdd3e41c95451e9456b9a', '00132b4dd3063e68', 'double', 1, 1, 'passed', 'default', 'pool.default.03eed04e', NULL, 'run', 'analyze', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:57.419643+00', '2026-12-26 09:51:57.433632+00', '2026-12-26 09:51:57.551202+00', '{}', '3167acb755566f5e91b40fd7d80b50c5bd4dbb68511f9c9e479402b78ba8d418', '{"outputs": {"double.sh": {"sha256": "0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9", "size": 21}}, "exit_code": 0, "seconds": 0.021}', '[{"kind": "receipt", "label": "the work", "output": "exited with code 0"}, {"kind": "check", "label": "reproducible", "result": "passed", "key": "deliverables.doubler.checks[1]", "deliverable": "doubler"}, {"kind": "check", "label": "cases: sh double.sh on cases.jsonl", "result": "passed", "output": "1 of 1 cases", "key": "deliverables.doubler.checks[0]", "deliverable": "doubler", "hidden": true}]', NULL, '2026-12-26 09:51:57.472765+00', 1);
INSERT INTO mission.attempts VALUES ('3fb78c06d9d2293ffc67bcf3e2ac4810', '86753548bf68912b', NULL, 1, 1, 'passed', NULL, NULL, NULL, NULL, NULL, NULL, 'verifier-19816-871e@example', '2026-12-26 09:51:57.257278+00', NULL, '2026-12-26 09:51:57.310184+00', '{}', NULL, NULL, '[]', NULL, '2026-12-26 09:51:57.257278+00', 1);
INSERT INTO mission.attempts VALUES ('bf2a986015966bf38653f50da56cefa7', '0e3a50eac0a9a328', 'read', 1, 1, 'passed', 'default', 'pool.default.03eed04e', NULL, 'run', 'analyze', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:57.635727+00', '2026-12-26 09:51:57.644391+00', '2026-12-26 09:51:57.689044+00', '{}', '697237c33c4ae103f409826f9e52fded18065b2156876ab1927ef4a4585394bf', '{"outputs": {"read.txt": {"sha256": "e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731", "size": 17}}, "exit_code": 0, "seconds": 0.024}', '[{"kind": "receipt", "label": "the work", "output": "exited with code 0"}]', NULL, '2026-12-26 09:51:57.676417+00', 1);
INSERT INTO mission.attempts VALUES ('adb087c7fa052da4c2df84faee77c3cc', '00132b4dd3063e68', 'ask', 1, 1, 'asked', 'default', 'pool.default.03eed04e', NULL, 'run', 'analyze', 'worker-19815-c5c2@example', NULL, '2026-12-26 09:51:57.419643+00', '2026-12-26 09:51:57.452144+00', '2026-12-26 09:51:57.573954+00', '{}', 'f320806304e00bb57b443a382172e12865c5ee16a9c8069bfd89779de3c007d5', '{"exit_code": 0, "seconds": 0.032, "question": "Which colour?"}', '[]', NULL, '2026-12-26 09:51:57.517875+00', 1);
INSERT INTO mission.attempts VALUES ('310ffce3a62a36d3f356c6f7745672b9', '00132b4dd3063e68', 'ask', 1, 2, 'passed', 'default', 'pool.default.03eed04e', '310ffce3a62a36d3f356c6f7745672b9', 'run', 'analyze', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:57.726237+00', '2026-12-26 09:51:57.767362+00', '2026-12-26 09:51:57.782931+00', '{}', 'f320806304e00bb57b443a382172e12865c5ee16a9c8069bfd89779de3c007d5', '{"outputs": {"colour": {"sha256": "a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998", "size": 5}}, "exit_code": 0, "seconds": 0.022}', '[{"kind": "receipt", "label": "the work", "output": "exited with code 0"}]', NULL, '2026-12-26 09:51:57.767362+00', 1);
INSERT INTO mission.attempts VALUES ('ea70cd36ffd653dc229846f95c2167ba', '00132b4dd3063e68', NULL, 2, 2, 'passed', NULL, NULL, NULL, NULL, NULL, NULL, 'verifier-19816-871e@example', '2026-12-26 09:51:58.311695+00', NULL, '2026-12-26 09:51:58.365081+00', '{}', NULL, NULL, '[{"kind": "check", "label": "run: grep -q blue answer.md", "result": "passed", "key": "checks[0]"}]', NULL, '2026-12-26 09:51:58.311695+00', 1);
INSERT INTO mission.attempts VALUES ('02f3ec8bf09cb7efc208d832155dfdd2', '00132b4dd3063e68', 'write', 1, 1, 'failed', 'default', 'pool.default.03eed04e', '02f3ec8bf09cb7efc208d832155dfdd2', 'run', 'analyze', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:57.782931+00', '2026-12-26 09:51:57.839158+00', '2026-12-26 09:51:58.138161+00', '{"colour": {"sha256": "a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998", "size": 5}}', 'dd901c1f3e34d75c6ad9c8e6a89fc622f144aed8a4b797edfc77da8ed2f179c7', '{"outputs": {"answer.md": {"sha256": "fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b", "size": 57}}, "exit_code": 0, "seconds": 0.024}', '[{"kind": "receipt", "label": "the work", "output": "exited with code 0"}, {"kind": "check", "label": "sections: Answer (answer.md)", "result": "passed", "key": "deliverables.answer.checks[0]", "deliverable": "answer"}, {"kind": "check", "label": "citations (answer.md)", "result": "passed", "key": "deliverables.answer.checks[1]", "deliverable": "answer"}, {"kind": "confirmation", "label": "confirm: Is this right?", "result": "failed", "output": "rejected by operator@example: once more", "key": "deliverables.answer.checks[2]", "deliverable": "answer"}]', NULL, '2026-12-26 09:51:58.104875+00', 1);
INSERT INTO mission.attempts VALUES ('f0309de70b2213e774dd6e9585317af8', '00132b4dd3063e68', 'write', 2, 2, 'passed', 'default', 'pool.default.03eed04e', NULL, 'run', 'analyze', 'worker-19815-c5c2@example', 'verifier-19816-871e@example', '2026-12-26 09:51:58.202136+00', '2026-12-26 09:51:58.21181+00', '2026-12-26 09:51:58.311695+00', '{"colour": {"sha256": "a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998", "size": 5}}', 'dd901c1f3e34d75c6ad9c8e6a89fc622f144aed8a4b797edfc77da8ed2f179c7', '{"outputs": {"answer.md": {"sha256": "fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b", "size": 57}}, "exit_code": 0, "seconds": 0.026}', '[{"kind": "receipt", "label": "the work", "output": "exited with code 0"}, {"kind": "check", "label": "sections: Answer (answer.md)", "result": "passed", "key": "deliverables.answer.checks[0]", "deliverable": "answer"}, {"kind": "check", "label": "citations (answer.md)", "result": "passed", "key": "deliverables.answer.checks[1]", "deliverable": "answer"}, {"kind": "confirmation", "label": "confirm: Is this right?", "result": "passed", "output": "confirmed by operator@example", "key": "deliverables.answer.checks[2]", "deliverable": "answer"}]', NULL, '2026-12-26 09:51:58.296289+00', 1);
INSERT INTO mission.chunks VALUES ('3665812d8b7c3a96c3a98e9d542fc6b914b19586d435c647c100f9de6882a694', 0, '\x5041434b0000000200000003900a780195cb310e02211046e19e534c6f332011488cf1025b7982e117b2248b2430de5f134fe0abbee6e92c85388a641be11dc36507aedec38a54ffe4542d0aceb8708691b7ee63d2d6d66ae345d7fec3fd1890631f4b6f64438a2ec4c0894efccd60f4de54cb9f9b79a84c351f079e3208a402780133343030333151482f4a4d2dd12bce60b8f7f26c41b492357fcc2236fdb647dfc3ff9d39c20900e6880ebbb10178014b4dcec85750f248cdc9c9d751503154e2020030b004a318f8a99cd279f8f5b9c1216b71cdb10a8dcad4c2');
INSERT INTO mission.chunks VALUES ('8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a', 0, '\x64696666202d2d67697420612f67726565742e736820622f67726565742e73680a696e64657820646565396364373035623232336230663563613230363266383665326637353766656363633430392e2e38643330666231313364373866313361633431636137636564623364663564333431336534316330203130303634340a2d2d2d20612f67726565742e73680a2b2b2b20622f67726565742e73680a4040202d31202b312040400a2d6563686f202248656c6c6f2c202431220a2b6563686f202248656c6c6f2c2024312e220a');
INSERT INTO mission.chunks VALUES ('4e606ba25cffa67c17027230491f52452165981d249c414e4471537befc339ca', 0, '\x6d697373696f6e2f383637353335343862663638393132622068617320323239643537646531313765626363646166636138303639636139366263323864663433656665640a');
INSERT INTO mission.chunks VALUES ('95d8a14364e01c25d5d8f7cfccb93910261dec6df7a84a4c7e483bc560317e47', 0, '\x7b22696e707574223a202232222c20226f7574707574223a202234227d0a');
INSERT INTO mission.chunks VALUES ('e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731', 0, '\x54686520736b7920697320626c75652e0a');
INSERT INTO mission.chunks VALUES ('0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9', 0, '\x6563686f20242828242863617429202a203229290a');
INSERT INTO mission.chunks VALUES ('a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998', 0, '\x626c75650a');
INSERT INTO mission.chunks VALUES ('fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b', 0, '\x2320416e737765720a0a497420697320626c75652e5b5e315d0a0a5b5e315d3a206e6f7465732e7478742022736b7920697320626c7565220a');
INSERT INTO mission.events VALUES ('86753548bf68912b', 1, 'mission/created', 1, '2026-12-26 09:51:55.447413+00', NULL, '{"by":"operator@example","request":{"base":{"author":["Mission maintainers","maintainers@users.noreply.mission.example"],"branch":"refs/heads/main","commit":"9d5024782e0199343bf33a519a0383a2d9d4f93f","location":"/tmp/tmp7yqczp5z/project/project","pack":{"sha256":"3665812d8b7c3a96c3a98e9d542fc6b914b19586d435c647c100f9de6882a694","size":220}},"origin":"/tmp/tmp7yqczp5z/project","specification":{"deliverables":{"fix":{"checks":[{"run":"test \"$(sh greet.sh World)\" = \"Hello, World.\""}]}},"objective":"Make the greeting end with a full stop","repository":{"apply":"branch","path":"project"}}}}', 'f6c8aa128ceb7dc67be4d7a63d5cf37452045a6000efdb862eb14de337ac5e09');
INSERT INTO mission.events VALUES ('86753548bf68912b', 2, 'mission/plan-committed', 1, '2026-12-26 09:51:55.447413+00', NULL, '{"by":"operator@example","revision":1,"tasks":[["fix",{"task":{"delivers":["fix"],"edits":["greet.sh"],"run":"sed -i ''s/\\$1/$1./'' greet.sh"}}]]}', 'a9d02f8322ce14c092be29ae67b845a53ac67fec6688c91981189a3794788e5f');
INSERT INTO mission.events VALUES ('86753548bf68912b', 3, 'mission/task-claimed', 1, '2026-12-26 09:51:55.67325+00', 'fix', '{"attempt":1,"authority":"propose","pool":"default","queue":"pool.default.03eed04e","task":"fix","token":"4504069ac646b11e8e28389bdcd10fdd"}', '5b254cda05cdf9f65eb42057d153e9f4f20f9704d19895ca248c6c2f80c88e40');
INSERT INTO mission.events VALUES ('86753548bf68912b', 4, 'mission/task-started', 1, '2026-12-26 09:51:56.079736+00', 'fix', '{"task":"fix","token":"4504069ac646b11e8e28389bdcd10fdd","worker":"worker-19815-c5c2@example"}', '7ab1e70a559ac537961ed642d8313d4c4d4630a3a097c935fffb04a879c32fe4');
INSERT INTO mission.events VALUES ('86753548bf68912b', 5, 'mission/task-reported', 1, '2026-12-26 09:51:56.239579+00', 'fix', '{"report":{"exit_code":0,"outputs":{"mission-patches/000000-fix.patch":{"sha256":"8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a","size":208}},"seconds":0.128},"task":"fix","token":"4504069ac646b11e8e28389bdcd10fdd"}', '56cf691a876710d8c907231cfb528472adbd77da3b82afc5949dd89c71730f28');
INSERT INTO mission.events VALUES ('86753548bf68912b', 6, 'mission/task-verified', 1, '2026-12-26 09:51:56.676297+00', 'fix', '{"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"},{"key":"repository.guard","kind":"check","label":"guard: scope, protected paths, secrets, links and size","output":"files changed: 1","result":"passed","tree":"423a478750ec41a85933b5a5b04672d6d32c837d"},{"deliverable":"fix","key":"deliverables.fix.checks[0]","kind":"check","label":"run: test \"$(sh greet.sh World)\" = \"Hello, World.\"","result":"passed","tree":"423a478750ec41a85933b5a5b04672d6d32c837d"}],"passed":true,"task":"fix","token":"4504069ac646b11e8e28389bdcd10fdd","verifier":"verifier-19816-871e@example"}', '91e5a30529825f198178d5f757d3f6b41919d537fba44fbfb9aefcae547d34c4');
INSERT INTO mission.events VALUES ('86753548bf68912b', 7, 'mission/task-claimed', 1, '2026-12-26 09:51:56.676297+00', 'combined-review', '{"attempt":1,"authority":"propose","consumed":{"mission-patches/000000-fix.patch":{"sha256":"8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a","size":208}},"pool":"default","queue":"pool.default.03eed04e","task":"combined-review","token":"cd15843edc4d0afd08043be8208e35f5"}', '3afb5e385a4840597a06466090dbdcf47f86eb9bce3b065e9b06d9cf2e901077');
INSERT INTO mission.events VALUES ('86753548bf68912b', 8, 'mission/task-started', 1, '2026-12-26 09:51:56.716172+00', 'combined-review', '{"task":"combined-review","token":"cd15843edc4d0afd08043be8208e35f5","worker":"worker-19815-c5c2@example"}', '9e7401911120c15c8be345a42042a7dfc30dc53e01bd9f7e71bc341f428a453a');
INSERT INTO mission.events VALUES ('86753548bf68912b', 9, 'mission/task-reported', 1, '2026-12-26 09:51:56.761103+00', 'combined-review', '{"report":{"outputs":{"change.patch":{"sha256":"8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a","size":208}},"seconds":0.038},"task":"combined-review","token":"cd15843edc4d0afd08043be8208e35f5"}', 'a0b946e090bdb25ec2f8e15066bcfc1b8cdba06381b92769c4564b89d6209dea');
INSERT INTO mission.events VALUES ('86753548bf68912b', 10, 'mission/task-verified', 1, '2026-12-26 09:51:57.074659+00', 'combined-review', '{"evidence":[{"kind":"receipt","label":"the work","output":"returned"},{"changed":{"greet.sh":2},"key":"repository.guard","kind":"check","label":"guard: scope, protected paths, secrets, links and size","output":"greet.sh | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n\ndiff --git a/greet.sh b/greet.sh\nindex dee9cd7..8d30fb1 100644\n--- a/greet.sh\n+++ b/greet.sh\n@@ -1 +1 @@\n-echo \"Hello, $1\"\n+echo \"Hello, $1.\"","result":"passed","tree":"423a478750ec41a85933b5a5b04672d6d32c837d"},{"deliverable":"fix","key":"deliverables.fix.checks[0]","kind":"check","label":"run: test \"$(sh greet.sh World)\" = \"Hello, World.\"","result":"passed","tree":"423a478750ec41a85933b5a5b04672d6d32c837d"},{"key":"repository.shown","kind":"check","label":"effect: something that fails at the base now passes","output":"failed at the base: run: test \"$(sh greet.sh World)\" = \"Hello, World.\"","result":"passed","tree":"423a478750ec41a85933b5a5b04672d6d32c837d"}],"passed":true,"task":"combined-review","token":"cd15843edc4d0afd08043be8208e35f5","verifier":"verifier-19816-871e@example"}', 'dedec118087bff6c0d6d28c1b8a0b293f3f827d28fb6e85069131ced4d893a46');
INSERT INTO mission.events VALUES ('86753548bf68912b', 11, 'mission/task-claimed', 1, '2026-12-26 09:51:57.074659+00', 'apply', '{"attempt":1,"authority":"create","consumed":{"change.patch":{"sha256":"8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a","size":208}},"pool":"default","queue":"pool.default.03eed04e","task":"apply","token":"6df5886e3395bd280c7a828b8cb24f14"}', '74a7c7831f14caf07f44a1152598f393d826f5847e4cdc3f675380de39e7757e');
INSERT INTO mission.events VALUES ('86753548bf68912b', 12, 'mission/task-started', 1, '2026-12-26 09:51:57.088736+00', 'apply', '{"task":"apply","token":"6df5886e3395bd280c7a828b8cb24f14","worker":"worker-19815-c5c2@example"}', '564878050acd992a7872bbb5c9dca63e604e5e54c361d743f56cc9a28127633c');
INSERT INTO mission.events VALUES ('86753548bf68912b', 13, 'mission/task-reported', 1, '2026-12-26 09:51:57.161028+00', 'apply', '{"report":{"log":{"sha256":"4e606ba25cffa67c17027230491f52452165981d249c414e4471537befc339ca","size":70},"seconds":0.064,"statement":"mission/86753548bf68912b has 229d57de117ebccdafca8069ca96bc28df43efed"},"task":"apply","token":"6df5886e3395bd280c7a828b8cb24f14"}', 'ac3a3e248c4c16460259ea57d9188d9d684d65678043dcbb5edd5cffc75725f9');
INSERT INTO mission.events VALUES ('86753548bf68912b', 14, 'mission/task-verified', 1, '2026-12-26 09:51:57.257278+00', 'apply', '{"evidence":[{"kind":"statement","label":"the worker said","output":"mission/86753548bf68912b has 229d57de117ebccdafca8069ca96bc28df43efed"},{"kind":"receipt","label":"the work","output":"returned"},{"key":"repository.applied","kind":"check","label":"applied: the repository has the verified commit","output":"229d57de117ebccdafca8069ca96bc28df43efed on `mission/86753548bf68912b` in /tmp/tmp7yqczp5z/project/project","result":"passed","tree":"423a478750ec41a85933b5a5b04672d6d32c837d"}],"passed":true,"task":"apply","token":"6df5886e3395bd280c7a828b8cb24f14","verifier":"verifier-19816-871e@example"}', '26d547b1b5c8d98ed00a06334024424441d71387345a59559154e7db1e4372d9');
INSERT INTO mission.events VALUES ('86753548bf68912b', 15, 'mission/evaluation-requested', 1, '2026-12-26 09:51:57.257278+00', NULL, '{"token":"3fb78c06d9d2293ffc67bcf3e2ac4810"}', '16d555b3dac00548e2d1e78442fe7ff14ba69c8a6dbc0d7e4db0473c0fe6907b');
INSERT INTO mission.events VALUES ('86753548bf68912b', 16, 'mission/evaluated', 1, '2026-12-26 09:51:57.310184+00', NULL, '{"evaluation":{"deliverables":{"fix":{"files":{"change.patch":{"sha256":"8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a","size":208}},"status":"verified","task":"fix","token":"cd15843edc4d0afd08043be8208e35f5"}},"outcome":"verified"},"token":"3fb78c06d9d2293ffc67bcf3e2ac4810","verifier":"verifier-19816-871e@example"}', '872a4b9c42f873dd2e140d32bc3ca2dd710df0d26997b1ac79359496d52c122f');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 3, 'mission/task-claimed', 1, '2026-12-26 09:51:57.419643+00', 'double', '{"attempt":1,"authority":"analyze","pool":"default","queue":"pool.default.03eed04e","task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a"}', '217f67b07ed6dd3679548ec676fba40c1ae1beb9510ba9e2b34e5a2184a07583');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 1, 'mission/created', 1, '2026-12-26 09:51:57.402464+00', NULL, '{"by":"operator@example","request":{"fixtures":{"cases.jsonl":{"sha256":"95d8a14364e01c25d5d8f7cfccb93910261dec6df7a84a4c7e483bc560317e47","size":30}},"inputs":{"notes.txt":{"sha256":"e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731","size":17}},"origin":"/tmp/tmp7yqczp5z/project/missions","specification":{"budget":{"attempts":20},"checks":[{"run":"grep -q blue answer.md"}],"deliverables":{"answer":{"checks":[{"sections":["Answer"]},{"citations":true},{"confirm":"Is this right?"}],"file":"answer.md"},"doubler":{"checks":[{"cases":{"file":"cases.jsonl","run":"sh double.sh"},"hidden":true},{"reproducible":true}],"file":"double.sh"}},"fixtures":["cases.jsonl"],"inputs":["notes.txt"],"objective":"Say what colour the sky is"}}}', 'eeadbab31c347f0b3c7b1115e490eb4b218c933cba689b93e98cf75fac83534f');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 2, 'mission/plan-committed', 1, '2026-12-26 09:51:57.402464+00', NULL, '{"by":"operator@example","revision":1,"tasks":[["double",{"task":{"outputs":["double.sh"],"run":"echo ''echo $(($(cat) * 2))'' > double.sh"}}],["ask",{"task":{"outputs":["colour"],"run":"grep -q blue \"$MISSION_FEEDBACK\" && echo blue > colour || echo \"Which colour?\" > \"$MISSION_BLOCKED\""}}],["write",{"task":{"attempts":1,"needs":["ask"],"outputs":["answer.md"],"run":"printf ''# Answer\\n\\nIt is %s.[^1]\\n\\n[^1]: notes.txt \"sky is blue\"\\n'' \"$(cat colour)\" > answer.md\n"}}]]}', 'd247510b50dc8933c5b5e4bf870f9adb25ea13fe269f678763ff05cb9b6151a3');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 1, 'mission/created', 1, '2026-12-26 09:51:57.623898+00', NULL, '{"by":"operator@example","request":{"inputs":{"notes.txt":{"sha256":"e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731","size":17}},"origin":"/tmp/tmp7yqczp5z/project/missions","specification":{"deliverables":{"copy":{"checks":[{"contains":"sky"}],"file":"copy.txt"}},"inputs":["notes.txt"],"objective":"Copy a note, once the operator agrees"}}}', 'd09e8023c5a6d778640b0642e62d0a4e83c1a3cf6b23fa0dffe49eb794ef135d');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 2, 'mission/plan-committed', 1, '2026-12-26 09:51:57.623898+00', NULL, '{"by":"operator@example","revision":1,"tasks":[["read",{"task":{"outputs":["read.txt"],"run":"cp notes.txt read.txt"}}],["copy",{"task":{"approval":true,"needs":["read"],"outputs":["copy.txt"],"run":"cp read.txt copy.txt"}}]]}', '84404b67ed4071b6404ca26db783e9e3200ea1742a28f0a5aa3fdef34b20adb9');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 11, 'mission/answered', 1, '2026-12-26 09:51:57.711501+00', 'ask', '{"by":"operator@example","task":"ask","text":"blue"}', '280e6b76e3c5d1a71ed5600f72caf4bcc3fc863baa0946577906815c385864de');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 20, 'mission/rejected', 1, '2026-12-26 09:51:58.104875+00', 'write', '{"by":"operator@example","reason":"once more","task":"write"}', '4ca47228c09f6e9e733fb69350fc70f2bf58cc3159f37e674adc0d89457eb180');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 23, 'mission/plan-committed', 1, '2026-12-26 09:51:58.181365+00', NULL, '{"by":"operator@example","revision":2,"tasks":[["double",{"task":{"outputs":["double.sh"],"run":"echo ''echo $(($(cat) * 2))'' > double.sh"}}],["ask",{"task":{"outputs":["colour"],"run":"grep -q blue \"$MISSION_FEEDBACK\" && echo blue > colour || echo \"Which colour?\" > \"$MISSION_BLOCKED\""}}],["write",{"task":{"attempts":1,"needs":["ask"],"outputs":["answer.md"],"run":"printf ''# Answer\\n\\nIt is %s.[^1]\\n\\n[^1]: notes.txt \"sky is blue\"\\n'' \"$(cat colour)\" > answer.md\n"}}]]}', '531cb0e611f8b62939166576e3e240363604650f541a788cbc9a3170ccf41900');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 24, 'mission/task-kept', 1, '2026-12-26 09:51:58.181365+00', 'double', '{"task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a"}', 'bc28df3d85494259a40b288f3fcd50df12ab3b70b5cfcd4052418c4f6bcbc950');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 25, 'mission/task-kept', 1, '2026-12-26 09:51:58.181365+00', 'ask', '{"task":"ask","token":"310ffce3a62a36d3f356c6f7745672b9"}', '90d953ca571c242723deae88ffbdd6627535e0cda98182d8b0b1b6ac2ed103eb');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 30, 'mission/approved', 1, '2026-12-26 09:51:58.296289+00', 'write', '{"by":"operator@example","digest":"cbc97733cecc92db1c108f6edf6d0a1d6590ce144cf480411e4a39db052163a2","task":"write"}', 'db092de46e06444aed9d1e8915ba474b2427da4d49f1a73e7f20719741358b12');
INSERT INTO mission.events VALUES ('36cd39b85c6556f6', 1, 'mission/created', 1, '2026-12-26 09:51:58.422925+00', NULL, '{"by":"operator@example","request":{"inputs":{"notes.txt":{"sha256":"e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731","size":17}},"origin":"/tmp/tmp7yqczp5z/project/missions","specification":{"deliverables":{"copy":{"checks":[{"contains":"sky"}],"file":"copy.txt"}},"inputs":["notes.txt"],"objective":"Copy a note, once the operator agrees"}}}', '2231aff6db078a65472fad1f234c49f0244e9b9082de8980a4398e4a88776538');
INSERT INTO mission.events VALUES ('36cd39b85c6556f6', 2, 'mission/plan-committed', 1, '2026-12-26 09:51:58.422925+00', NULL, '{"by":"operator@example","revision":1,"tasks":[["read",{"task":{"outputs":["read.txt"],"run":"cp notes.txt read.txt"}}],["copy",{"task":{"approval":true,"needs":["read"],"outputs":["copy.txt"],"run":"cp read.txt copy.txt"}}]]}', '9553b1f967677e425f5ccc6b7a1980220a69fa4cbfd9718b495e7c25bea8554c');
INSERT INTO mission.events VALUES ('36cd39b85c6556f6', 3, 'mission/cancelled', 1, '2026-12-26 09:51:58.432228+00', NULL, '{"by":"operator@example"}', '634dc94330f59dc26aac39a22870f048cfa9743adedd49f1eff8ed097eed29cf');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 4, 'mission/task-claimed', 1, '2026-12-26 09:51:57.419643+00', 'ask', '{"attempt":1,"authority":"analyze","pool":"default","queue":"pool.default.03eed04e","task":"ask","token":"adb087c7fa052da4c2df84faee77c3cc"}', '5756635f76231cdb85859cb9f56057bcdbdb8942dfc0c1992586bc38a7c3a22c');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 9, 'mission/task-verified', 1, '2026-12-26 09:51:57.551202+00', 'double', '{"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"},{"deliverable":"doubler","key":"deliverables.doubler.checks[1]","kind":"check","label":"reproducible","result":"passed"},{"deliverable":"doubler","hidden":true,"key":"deliverables.doubler.checks[0]","kind":"check","label":"cases: sh double.sh on cases.jsonl","output":"1 of 1 cases","result":"passed"}],"passed":true,"task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a","verifier":"verifier-19816-871e@example"}', '11b354c069bdd62c8e827c8a0acf8082623f84151e3761916167b9a45b8adbba');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 3, 'mission/task-claimed', 1, '2026-12-26 09:51:57.635727+00', 'read', '{"attempt":1,"authority":"analyze","pool":"default","queue":"pool.default.03eed04e","task":"read","token":"bf2a986015966bf38653f50da56cefa7"}', 'cfc07200b84464751ffc9bc28232983c344e7c5ccf2ea5fcd157a1018e3b00e3');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 6, 'mission/task-verified', 1, '2026-12-26 09:51:57.689044+00', 'read', '{"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"}],"passed":true,"task":"read","token":"bf2a986015966bf38653f50da56cefa7","verifier":"verifier-19816-871e@example"}', 'b5c3e79f8ba8c2ef10c7a0839b8b09b787c78b19ee79764652d53b7a04b3532a');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 7, 'mission/task-blocked', 1, '2026-12-26 09:51:57.689044+00', 'copy', '{"blocker":{"detail":"run: cp read.txt copy.txt\nauthority: analyze\nread.txt  sha256:e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731","digest":"0ca32e09b5e023d771c90f4f8bd342648ee758e8c4726662de2e2b4c69f0d895","missing":"approval","name":"copy"},"task":"copy"}', '42a5f4bdaf5597a7bf870477ab4e35a9088f3668634281dc3b94733bbc88f7ea');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 12, 'mission/task-claimed', 1, '2026-12-26 09:51:57.726237+00', 'ask', '{"attempt":2,"authority":"analyze","batch":"310ffce3a62a36d3f356c6f7745672b9","pool":"default","queue":"pool.default.03eed04e","task":"ask","token":"310ffce3a62a36d3f356c6f7745672b9"}', '0b0f5b5b86bb618ac2aba664a39275e926f6da8724fd4ccc038e8d27bebaeb85');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 15, 'mission/task-verified', 1, '2026-12-26 09:51:57.782931+00', 'ask', '{"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"}],"passed":true,"task":"ask","token":"310ffce3a62a36d3f356c6f7745672b9","verifier":"verifier-19816-871e@example"}', '7e59038f2264847f11ab2babd767fd54ede3a32c5742a1204404020dd354bcca');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 16, 'mission/task-claimed', 1, '2026-12-26 09:51:57.782931+00', 'write', '{"attempt":1,"authority":"analyze","batch":"02f3ec8bf09cb7efc208d832155dfdd2","consumed":{"colour":{"sha256":"a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998","size":5}},"pool":"default","queue":"pool.default.03eed04e","task":"write","token":"02f3ec8bf09cb7efc208d832155dfdd2"}', '459515a8ffe50e11643758c81cc0cf22c17dc58b5fcb1ca22c6b4fefe4925e60');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 19, 'mission/confirmation-asked', 1, '2026-12-26 09:51:58.071772+00', 'write', '{"blocker":{"detail":"answer.md  sha256:fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b","digest":"cbc97733cecc92db1c108f6edf6d0a1d6590ce144cf480411e4a39db052163a2","missing":"approval","name":"Is this right?"},"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"},{"deliverable":"answer","key":"deliverables.answer.checks[0]","kind":"check","label":"sections: Answer (answer.md)","result":"passed"},{"deliverable":"answer","key":"deliverables.answer.checks[1]","kind":"check","label":"citations (answer.md)","result":"passed"}],"task":"write","token":"02f3ec8bf09cb7efc208d832155dfdd2","verifier":"verifier-19816-871e@example"}', 'c7529f61e7fdb459fb4a7d61bf44d7a8222645ba14f22602dee3d9378c9a969d');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 21, 'mission/task-verified', 1, '2026-12-26 09:51:58.138161+00', 'write', '{"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"},{"deliverable":"answer","key":"deliverables.answer.checks[0]","kind":"check","label":"sections: Answer (answer.md)","result":"passed"},{"deliverable":"answer","key":"deliverables.answer.checks[1]","kind":"check","label":"citations (answer.md)","result":"passed"},{"deliverable":"answer","key":"deliverables.answer.checks[2]","kind":"confirmation","label":"confirm: Is this right?","output":"rejected by operator@example: once more","result":"failed"}],"passed":false,"task":"write","token":"02f3ec8bf09cb7efc208d832155dfdd2","verifier":"verifier-19816-871e@example"}', '5740d4592537845473ed0c069ffc923a62dc5ee9ff788eb58ea8a34ab88ddf2c');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 22, 'mission/evaluated', 1, '2026-12-26 09:51:58.138161+00', NULL, '{"evaluation":{"deliverables":{"answer":{"status":"failed","task":"write","token":"02f3ec8bf09cb7efc208d832155dfdd2"},"doubler":{"files":{"double.sh":{"sha256":"0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9","size":21}},"status":"verified","task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a"}},"outcome":"objective_failed","reason":"`write` failed; the deliverable `answer` did not pass"}}', 'b3fd14dcd7e8a73779ac6b7ac28e527d5369626be7c32f3bd04a1e1e6b77da76');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 26, 'mission/task-claimed', 1, '2026-12-26 09:51:58.202136+00', 'write', '{"attempt":2,"authority":"analyze","consumed":{"colour":{"sha256":"a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998","size":5}},"pool":"default","queue":"pool.default.03eed04e","task":"write","token":"f0309de70b2213e774dd6e9585317af8"}', '65013a59bcb90377249198f4a10b1458f859a578551908d0f4bc8bdb95d71388');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 29, 'mission/confirmation-asked', 1, '2026-12-26 09:51:58.262341+00', 'write', '{"blocker":{"detail":"answer.md  sha256:fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b","digest":"cbc97733cecc92db1c108f6edf6d0a1d6590ce144cf480411e4a39db052163a2","missing":"approval","name":"Is this right?"},"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"},{"deliverable":"answer","key":"deliverables.answer.checks[0]","kind":"check","label":"sections: Answer (answer.md)","result":"passed"},{"deliverable":"answer","key":"deliverables.answer.checks[1]","kind":"check","label":"citations (answer.md)","result":"passed"}],"task":"write","token":"f0309de70b2213e774dd6e9585317af8","verifier":"verifier-19816-871e@example"}', '260b1ed789520403317e76d0e53c343844b984edce6ccc6a2d651f60ae5d43f9');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 31, 'mission/task-verified', 1, '2026-12-26 09:51:58.311695+00', 'write', '{"evidence":[{"kind":"receipt","label":"the work","output":"exited with code 0"},{"deliverable":"answer","key":"deliverables.answer.checks[0]","kind":"check","label":"sections: Answer (answer.md)","result":"passed"},{"deliverable":"answer","key":"deliverables.answer.checks[1]","kind":"check","label":"citations (answer.md)","result":"passed"},{"deliverable":"answer","key":"deliverables.answer.checks[2]","kind":"confirmation","label":"confirm: Is this right?","output":"confirmed by operator@example","result":"passed"}],"passed":true,"task":"write","token":"f0309de70b2213e774dd6e9585317af8","verifier":"verifier-19816-871e@example"}', '65da92226537de7c983749d8c8558c0999405243363b68b1c72bc22025f2d2ce');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 32, 'mission/evaluation-requested', 1, '2026-12-26 09:51:58.311695+00', NULL, '{"token":"ea70cd36ffd653dc229846f95c2167ba"}', 'e58df1a2e6fa79d3b03bd5072a9ccb54770a94acce28b3db93164ae69baf44e1');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 5, 'mission/task-started', 1, '2026-12-26 09:51:57.433632+00', 'double', '{"task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a","worker":"worker-19815-c5c2@example"}', '669c9af1311e716f2d285c58e5c10440c05b9ee11d43ac4ac945853f39fec77e');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 6, 'mission/task-started', 1, '2026-12-26 09:51:57.452144+00', 'ask', '{"task":"ask","token":"adb087c7fa052da4c2df84faee77c3cc","worker":"worker-19815-c5c2@example"}', '1bf739ae4acc65fd24e87525aa78e084d9bb2fc3f84e7e8150f9e2f7997f47ed');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 7, 'mission/task-reported', 1, '2026-12-26 09:51:57.472765+00', 'double', '{"report":{"exit_code":0,"outputs":{"double.sh":{"sha256":"0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9","size":21}},"seconds":0.021},"task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a"}', '45a0baa6325175f73506ebcb6dafbcd44200a6d56de072c70b0a08a08f66bb16');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 8, 'mission/task-reported', 1, '2026-12-26 09:51:57.517875+00', 'ask', '{"report":{"exit_code":0,"question":"Which colour?","seconds":0.032},"task":"ask","token":"adb087c7fa052da4c2df84faee77c3cc"}', 'e91ad56d1e17efd9584947f5bb3b2e8ed5b285688f484af0d6c5457c4a966f49');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 4, 'mission/task-started', 1, '2026-12-26 09:51:57.644391+00', 'read', '{"task":"read","token":"bf2a986015966bf38653f50da56cefa7","worker":"worker-19815-c5c2@example"}', '18c6c65b0eb2c4cca27186a1c8fb2d96f9ac543b9a7a2d4ef46d2d7a26a40007');
INSERT INTO mission.events VALUES ('0e3a50eac0a9a328', 5, 'mission/task-reported', 1, '2026-12-26 09:51:57.676417+00', 'read', '{"report":{"exit_code":0,"outputs":{"read.txt":{"sha256":"e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731","size":17}},"seconds":0.024},"task":"read","token":"bf2a986015966bf38653f50da56cefa7"}', 'b8546a713c3f27904360dc56ec8c16055c9a03ae4cc6125cd0b0c420c1ebf967');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 13, 'mission/task-started', 1, '2026-12-26 09:51:57.767362+00', 'ask', '{"task":"ask","token":"310ffce3a62a36d3f356c6f7745672b9","worker":"worker-19815-c5c2@example"}', '5a9861d93a40a82c3573f47a7fcbf6d7d6859abdeec40fd4743c3f708d88731f');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 14, 'mission/task-reported', 1, '2026-12-26 09:51:57.767362+00', 'ask', '{"report":{"exit_code":0,"outputs":{"colour":{"sha256":"a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998","size":5}},"seconds":0.022},"task":"ask","token":"310ffce3a62a36d3f356c6f7745672b9"}', '8f5986ee3247ad11e752405bf954d2a19bbdfa800d9e2459b1639f8db77dbd72');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 17, 'mission/task-started', 1, '2026-12-26 09:51:57.839158+00', 'write', '{"task":"write","token":"02f3ec8bf09cb7efc208d832155dfdd2","worker":"worker-19815-c5c2@example"}', '3915863c50baf64e00a72d2749807888bf81d213a90e910424cf8e9fed1555fd');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 18, 'mission/task-reported', 1, '2026-12-26 09:51:57.839158+00', 'write', '{"report":{"exit_code":0,"outputs":{"answer.md":{"sha256":"fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b","size":57}},"seconds":0.024},"task":"write","token":"02f3ec8bf09cb7efc208d832155dfdd2"}', '43936b47c089905bb88e16aa61e1b33cfbced55cc3f06239aee3a2e465a2c61d');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 27, 'mission/task-started', 1, '2026-12-26 09:51:58.21181+00', 'write', '{"task":"write","token":"f0309de70b2213e774dd6e9585317af8","worker":"worker-19815-c5c2@example"}', '9e29825e10d910e3c3cd607d75b3bba62c25137badfca2048b04326273091d3d');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 28, 'mission/task-reported', 1, '2026-12-26 09:51:58.246108+00', 'write', '{"report":{"exit_code":0,"outputs":{"answer.md":{"sha256":"fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b","size":57}},"seconds":0.026},"task":"write","token":"f0309de70b2213e774dd6e9585317af8"}', 'db7fabe532aa37cfdf14b77ef07e5dff9e13857ba4308853d670e1d131821b5e');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 10, 'mission/task-asked', 1, '2026-12-26 09:51:57.573954+00', 'ask', '{"question":"Which colour?","task":"ask","token":"adb087c7fa052da4c2df84faee77c3cc"}', '5e7e33f47779017ed03c39b29be72ed9fa957b22bd54425ee1da706cd8d0a065');
INSERT INTO mission.events VALUES ('00132b4dd3063e68', 33, 'mission/evaluated', 1, '2026-12-26 09:51:58.365081+00', NULL, '{"evaluation":{"deliverables":{"answer":{"files":{"answer.md":{"sha256":"fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b","size":57}},"status":"verified","task":"write","token":"f0309de70b2213e774dd6e9585317af8"},"doubler":{"files":{"double.sh":{"sha256":"0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9","size":21}},"status":"verified","task":"double","token":"95c28aa99eafdd3e41c95451e9456b9a"}},"evidence":[{"key":"checks[0]","kind":"check","label":"run: grep -q blue answer.md","result":"passed"}],"outcome":"verified"},"token":"ea70cd36ffd653dc229846f95c2167ba","verifier":"verifier-19816-871e@example"}', '21ab3a489b8293ccdd521fb94b13c6c7047404c7895f470cbbf6e9f03d49b7a5');
INSERT INTO mission.holdings VALUES ('86753548bf68912b', '3665812d8b7c3a96c3a98e9d542fc6b914b19586d435c647c100f9de6882a694');
INSERT INTO mission.holdings VALUES ('86753548bf68912b', '8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a');
INSERT INTO mission.holdings VALUES ('86753548bf68912b', '4e606ba25cffa67c17027230491f52452165981d249c414e4471537befc339ca');
INSERT INTO mission.holdings VALUES ('00132b4dd3063e68', '95d8a14364e01c25d5d8f7cfccb93910261dec6df7a84a4c7e483bc560317e47');
INSERT INTO mission.holdings VALUES ('00132b4dd3063e68', 'e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731');
INSERT INTO mission.holdings VALUES ('00132b4dd3063e68', '0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9');
INSERT INTO mission.holdings VALUES ('0e3a50eac0a9a328', 'e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731');
INSERT INTO mission.holdings VALUES ('00132b4dd3063e68', 'a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998');
INSERT INTO mission.holdings VALUES ('00132b4dd3063e68', 'fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b');
INSERT INTO mission.holdings VALUES ('36cd39b85c6556f6', 'e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731');
INSERT INTO mission.missions VALUES ('0e3a50eac0a9a328', NULL, 'Copy a note, once the operator agrees', 'blocked', NULL, 1, 7, '42a5f4bdaf5597a7bf870477ab4e35a9088f3668634281dc3b94733bbc88f7ea', '2026-12-26 09:51:57.623898+00', NULL, 0, 0, 1, 0, 1, '{}', 1, NULL, NULL, 0, 0, '{}', '[]', '{"copy": "copy"}', 8, false, '{}', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-26 09:51:57.635727+00');
INSERT INTO mission.missions VALUES ('36cd39b85c6556f6', NULL, 'Copy a note, once the operator agrees', 'cancelled', 'cancelled', 1, 3, '634dc94330f59dc26aac39a22870f048cfa9743adedd49f1eff8ed097eed29cf', '2026-12-26 09:51:58.422925+00', '2026-12-26 09:51:58.432228+00', 0, 0, 0, 0, 2, '{}', 0, NULL, NULL, 0, 0, '{}', '[]', '{"copy": "copy"}', 0, false, '{}', NULL, NULL, NULL, NULL, NULL, '{"outcome": "cancelled", "deliverables": {"copy": {"status": "missing", "task": "copy"}}}', NULL);
INSERT INTO mission.missions VALUES ('86753548bf68912b', NULL, 'Make the greeting end with a full stop', 'completed', 'verified', 1, 16, '872a4b9c42f873dd2e140d32bc3ca2dd710df0d26997b1ac79359496d52c122f', '2026-12-26 09:51:55.447413+00', '2026-12-26 09:51:57.310184+00', 0, 0, 0, 0, 0, '{}', 3, NULL, NULL, 0, 0, '{}', '[]', '{"fix": "fix"}', 3, false, '{}', NULL, NULL, NULL, NULL, NULL, '{"outcome": "verified", "deliverables": {"fix": {"status": "verified", "task": "fix", "token": "cd15843edc4d0afd08043be8208e35f5", "files": {"change.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}}}}', '2026-12-26 09:51:57.074659+00');
INSERT INTO mission.missions VALUES ('00132b4dd3063e68', NULL, 'Say what colour the sky is', 'completed', 'verified', 2, 33, '21ab3a489b8293ccdd521fb94b13c6c7047404c7895f470cbbf6e9f03d49b7a5', '2026-12-26 09:51:57.402464+00', '2026-12-26 09:51:58.365081+00', 0, 0, 0, 0, 0, '{"attempts": 20}', 5, 20, NULL, 0, 0, '{}', '[]', '{"doubler": "double", "answer": "write"}', 7, false, '{}', NULL, NULL, NULL, NULL, NULL, '{"outcome": "verified", "deliverables": {"answer": {"status": "verified", "task": "write", "token": "f0309de70b2213e774dd6e9585317af8", "files": {"answer.md": {"sha256": "fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b", "size": 57}}}, "doubler": {"status": "verified", "task": "double", "token": "95c28aa99eafdd3e41c95451e9456b9a", "files": {"double.sh": {"sha256": "0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9", "size": 21}}}}, "evidence": [{"kind": "check", "label": "run: grep -q blue answer.md", "result": "passed", "key": "checks[0]"}]}', '2026-12-26 09:51:58.202136+00');
INSERT INTO mission.notices VALUES ('86753548bf68912b', 16, 'completed', 'verified', 1, '2026-12-26 09:51:57.310184+00', '2026-12-26 09:51:57.310184+00', 0);
INSERT INTO mission.notices VALUES ('00132b4dd3063e68', 10, 'blocked', NULL, 1, '2026-12-26 09:51:57.573954+00', '2026-12-26 09:51:57.573954+00', 0);
INSERT INTO mission.notices VALUES ('0e3a50eac0a9a328', 7, 'blocked', NULL, 1, '2026-12-26 09:51:57.689044+00', '2026-12-26 09:51:57.689044+00', 0);
INSERT INTO mission.notices VALUES ('00132b4dd3063e68', 19, 'blocked', NULL, 1, '2026-12-26 09:51:58.071772+00', '2026-12-26 09:51:58.071772+00', 0);
INSERT INTO mission.notices VALUES ('00132b4dd3063e68', 22, 'failed', 'objective_failed', 1, '2026-12-26 09:51:58.138161+00', '2026-12-26 09:51:58.138161+00', 0);
INSERT INTO mission.notices VALUES ('00132b4dd3063e68', 29, 'blocked', NULL, 2, '2026-12-26 09:51:58.262341+00', '2026-12-26 09:51:58.262341+00', 0);
INSERT INTO mission.notices VALUES ('00132b4dd3063e68', 33, 'completed', 'verified', 2, '2026-12-26 09:51:58.365081+00', '2026-12-26 09:51:58.365081+00', 0);
INSERT INTO mission.notices VALUES ('36cd39b85c6556f6', 3, 'cancelled', 'cancelled', 1, '2026-12-26 09:51:58.432228+00', '2026-12-26 09:51:58.432228+00', 0);
INSERT INTO mission.requests VALUES ('86753548bf68912b', '{"specification": {"objective": "Make the greeting end with a full stop", "deliverables": {"fix": {"checks": [{"run": "test \"$(sh greet.sh World)\" = \"Hello, World.\""}]}}, "repository": {"path": "project", "apply": "branch"}}, "origin": "/tmp/tmp7yqczp5z/project", "base": {"commit": "9d5024782e0199343bf33a519a0383a2d9d4f93f", "pack": {"sha256": "3665812d8b7c3a96c3a98e9d542fc6b914b19586d435c647c100f9de6882a694", "size": 220}, "location": "/tmp/tmp7yqczp5z/project/project", "branch": "refs/heads/main", "author": ["Mission maintainers", "maintainers@users.noreply.mission.example"]}}');
INSERT INTO mission.requests VALUES ('00132b4dd3063e68', '{"specification": {"objective": "Say what colour the sky is", "inputs": ["notes.txt"], "fixtures": ["cases.jsonl"], "deliverables": {"answer": {"file": "answer.md", "checks": [{"sections": ["Answer"]}, {"citations": true}, {"confirm": "Is this right?"}]}, "doubler": {"file": "double.sh", "checks": [{"cases": {"run": "sh double.sh", "file": "cases.jsonl"}, "hidden": true}, {"reproducible": true}]}}, "checks": [{"run": "grep -q blue answer.md"}], "budget": {"attempts": 20}}, "inputs": {"notes.txt": {"sha256": "e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731", "size": 17}}, "fixtures": {"cases.jsonl": {"sha256": "95d8a14364e01c25d5d8f7cfccb93910261dec6df7a84a4c7e483bc560317e47", "size": 30}}, "origin": "/tmp/tmp7yqczp5z/project/missions"}');
INSERT INTO mission.requests VALUES ('0e3a50eac0a9a328', '{"specification": {"objective": "Copy a note, once the operator agrees", "inputs": ["notes.txt"], "deliverables": {"copy": {"file": "copy.txt", "checks": [{"contains": "sky"}]}}}, "inputs": {"notes.txt": {"sha256": "e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731", "size": 17}}, "origin": "/tmp/tmp7yqczp5z/project/missions"}');
INSERT INTO mission.requests VALUES ('36cd39b85c6556f6', '{"specification": {"objective": "Copy a note, once the operator agrees", "inputs": ["notes.txt"], "deliverables": {"copy": {"file": "copy.txt", "checks": [{"contains": "sky"}]}}}, "inputs": {"notes.txt": {"sha256": "e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731", "size": 17}}, "origin": "/tmp/tmp7yqczp5z/project/missions"}');
INSERT INTO mission.scores VALUES ('default', 'git-apply', 1, '2026-12-26 09:51:57.308912+00');
INSERT INTO mission.scores VALUES ('default', 'git-combine', 1, '2026-12-26 09:51:57.308912+00');
INSERT INTO mission.scores VALUES ('default', 'run', 1.9999997177203968, '2026-12-26 09:51:58.364487+00');
INSERT INTO mission.steps VALUES ('86753548bf68912b', 1, 'fix', '{"id": "fix", "task": {"run": "sed -i ''s/\\$1/$1./'' greet.sh", "delivers": ["fix"], "edits": ["greet.sh"]}, "deliverables": ["fix"], "dependents": ["combined-review"], "patch": "mission-patches/000000-fix.patch", "complete": true}');
INSERT INTO mission.steps VALUES ('86753548bf68912b', 1, 'combined-review', '{"id": "combined-review", "task": {"uses": "git-combine", "authority": "propose"}, "reads": {"fix": "fix"}, "dependents": ["apply"], "inserted": true, "follows": ["fix"], "patch": "change.patch", "editors": ["fix"], "complete": true, "repairers": ["fix"]}');
INSERT INTO mission.steps VALUES ('86753548bf68912b', 1, 'apply', '{"id": "apply", "task": {"uses": "git-apply", "needs": ["combined-review"], "authority": "create", "idempotent": true}, "inserted": true}');
INSERT INTO mission.steps VALUES ('00132b4dd3063e68', 1, 'double', '{"id": "double", "task": {"run": "echo ''echo $(($(cat) * 2))'' > double.sh", "outputs": ["double.sh"]}, "deliverables": ["doubler"]}');
INSERT INTO mission.steps VALUES ('00132b4dd3063e68', 1, 'ask', '{"id": "ask", "task": {"run": "grep -q blue \"$MISSION_FEEDBACK\" && echo blue > colour || echo \"Which colour?\" > \"$MISSION_BLOCKED\"", "outputs": ["colour"]}, "dependents": ["write"]}');
INSERT INTO mission.steps VALUES ('00132b4dd3063e68', 1, 'write', '{"id": "write", "task": {"run": "printf ''# Answer\\n\\nIt is %s.[^1]\\n\\n[^1]: notes.txt \"sky is blue\"\\n'' \"$(cat colour)\" > answer.md\n", "needs": ["ask"], "outputs": ["answer.md"], "attempts": 1}, "deliverables": ["answer"]}');
INSERT INTO mission.steps VALUES ('0e3a50eac0a9a328', 1, 'read', '{"id": "read", "task": {"run": "cp notes.txt read.txt", "outputs": ["read.txt"]}, "dependents": ["copy"]}');
INSERT INTO mission.steps VALUES ('0e3a50eac0a9a328', 1, 'copy', '{"id": "copy", "task": {"run": "cp read.txt copy.txt", "needs": ["read"], "outputs": ["copy.txt"], "approval": true}, "deliverables": ["copy"]}');
INSERT INTO mission.steps VALUES ('00132b4dd3063e68', 2, 'double', '{"id": "double", "task": {"run": "echo ''echo $(($(cat) * 2))'' > double.sh", "outputs": ["double.sh"]}, "deliverables": ["doubler"]}');
INSERT INTO mission.steps VALUES ('00132b4dd3063e68', 2, 'ask', '{"id": "ask", "task": {"run": "grep -q blue \"$MISSION_FEEDBACK\" && echo blue > colour || echo \"Which colour?\" > \"$MISSION_BLOCKED\"", "outputs": ["colour"]}, "dependents": ["write"]}');
INSERT INTO mission.steps VALUES ('00132b4dd3063e68', 2, 'write', '{"id": "write", "task": {"run": "printf ''# Answer\\n\\nIt is %s.[^1]\\n\\n[^1]: notes.txt \"sky is blue\"\\n'' \"$(cat colour)\" > answer.md\n", "needs": ["ask"], "outputs": ["answer.md"], "attempts": 1}, "deliverables": ["answer"]}');
INSERT INTO mission.steps VALUES ('36cd39b85c6556f6', 1, 'read', '{"id": "read", "task": {"run": "cp notes.txt read.txt", "outputs": ["read.txt"]}, "dependents": ["copy"]}');
INSERT INTO mission.steps VALUES ('36cd39b85c6556f6', 1, 'copy', '{"id": "copy", "task": {"run": "cp read.txt copy.txt", "needs": ["read"], "outputs": ["copy.txt"], "approval": true}, "deliverables": ["copy"]}');
INSERT INTO mission.tasks VALUES ('86753548bf68912b', 'fix', 1, 0, 'done', 0, 0, '{"adapter":"run","authority":"propose","ceiling":"create"}', NULL, NULL, false, NULL, NULL, 'default', 1, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, '4504069ac646b11e8e28389bdcd10fdd', '61e6fccb515ebaa5abe56d60bdc1ad7a9b802a726683a3b03f0ff9087033dba6', '{"mission-patches/000000-fix.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}');
INSERT INTO mission.tasks VALUES ('86753548bf68912b', 'combined-review', 1, 1, 'done', 0, 0, '{"adapter":"git-combine","authority":"propose","ceiling":"create"}', NULL, NULL, false, NULL, NULL, 'default', 1, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, 'cd15843edc4d0afd08043be8208e35f5', '6473eb5a839be8359405bef2be5cd05604398d4025602d2a7dd441cfa4c0d669', '{"change.patch": {"sha256": "8c1537c6b4669a3b933d98dd971295acadddf4fd9ebb42999e6d0382d21e8d6a", "size": 208}}');
INSERT INTO mission.tasks VALUES ('86753548bf68912b', 'apply', 1, 2, 'done', 0, 0, '{"adapter":"git-apply","authority":"create","ceiling":"create","repository":"/tmp/tmp7yqczp5z/project/project"}', NULL, NULL, false, NULL, NULL, 'default', 1, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, '6df5886e3395bd280c7a828b8cb24f14', 'ef10690f2487af84d7e2576f890f39df7620477d26fb607c2e2b9fb5fdb53714', '{}');
INSERT INTO mission.tasks VALUES ('0e3a50eac0a9a328', 'copy', 1, 1, 'blocked', 0, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose"}', NULL, '{"missing": "approval", "name": "copy", "detail": "run: cp read.txt copy.txt\nauthority: analyze\nread.txt  sha256:e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731", "digest": "0ca32e09b5e023d771c90f4f8bd342648ee758e8c4726662de2e2b4c69f0d895"}', false, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, NULL, NULL, '{}');
INSERT INTO mission.tasks VALUES ('0e3a50eac0a9a328', 'read', 1, 0, 'done', 0, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose","joins":true}', NULL, NULL, false, NULL, NULL, 'default', 1, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, 'bf2a986015966bf38653f50da56cefa7', '697237c33c4ae103f409826f9e52fded18065b2156876ab1927ef4a4585394bf', '{"read.txt": {"sha256": "e17cac207040a0f97b9da0f9a486f3cceaef99bd0bc3b313cacd97138946a731", "size": 17}}');
INSERT INTO mission.tasks VALUES ('00132b4dd3063e68', 'double', 2, 0, 'done', 0, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose","joins":true}', NULL, NULL, false, NULL, NULL, 'default', 1, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, '95c28aa99eafdd3e41c95451e9456b9a', '3167acb755566f5e91b40fd7d80b50c5bd4dbb68511f9c9e479402b78ba8d418', '{"double.sh": {"sha256": "0e000c61ae300a71c1c612d35345a55cfaf3e6adc4393119c8c339e4576882b9", "size": 21}}');
INSERT INTO mission.tasks VALUES ('00132b4dd3063e68', 'ask', 2, 1, 'done', 0, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose","joins":true}', NULL, NULL, false, NULL, NULL, 'default', 2, 0, 0, 0, NULL, NULL, NULL, '[["Which colour?", "blue"]]', NULL, false, '310ffce3a62a36d3f356c6f7745672b9', 'f320806304e00bb57b443a382172e12865c5ee16a9c8069bfd89779de3c007d5', '{"colour": {"sha256": "a0bee6616b5e5eae6799cb4525a884a82e7161614f11122bbdf4383b2ac05998", "size": 5}}');
INSERT INTO mission.tasks VALUES ('00132b4dd3063e68', 'write', 2, 2, 'done', 0, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose","joins":true}', NULL, NULL, false, NULL, NULL, 'default', 2, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, 'f0309de70b2213e774dd6e9585317af8', 'dd901c1f3e34d75c6ad9c8e6a89fc622f144aed8a4b797edfc77da8ed2f179c7', '{"answer.md": {"sha256": "fbd49c1f9d60543be893f803d55bf4c153b866ce3518d8ada9bb4c359ee7057b", "size": 57}}');
INSERT INTO mission.tasks VALUES ('36cd39b85c6556f6', 'read', 1, 0, 'cancelled', 0, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose","joins":true}', NULL, NULL, false, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, NULL, NULL, '{}');
INSERT INTO mission.tasks VALUES ('36cd39b85c6556f6', 'copy', 1, 1, 'cancelled', 1, 0, '{"adapter":"run","authority":"analyze","ceiling":"propose"}', NULL, NULL, false, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, NULL, '[]', NULL, false, NULL, NULL, '{}');
ALTER TABLE ONLY mission.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY mission.artifacts
    ADD CONSTRAINT artifacts_pkey PRIMARY KEY (sha256);
ALTER TABLE ONLY mission.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (token);
ALTER TABLE ONLY mission.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (sha256, "position");
ALTER TABLE ONLY mission.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (mission_id, seq);
ALTER TABLE ONLY mission.holdings
    ADD CONSTRAINT holdings_pkey PRIMARY KEY (mission_id, sha256);
ALTER TABLE ONLY mission.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (token, "position");
ALTER TABLE ONLY mission.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY mission.missions
    ADD CONSTRAINT missions_key_key UNIQUE (key);
ALTER TABLE ONLY mission.missions
    ADD CONSTRAINT missions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY mission.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (mission_id, seq);
ALTER TABLE ONLY mission.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (mission_id);
ALTER TABLE ONLY mission.scores
    ADD CONSTRAINT scores_pkey PRIMARY KEY (pool, adapter);
ALTER TABLE ONLY mission.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (mission_id, revision, id);
ALTER TABLE ONLY mission.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (mission_id, id);
CREATE INDEX attempts_moving ON mission.attempts USING btree (status) WHERE (status = ANY (ARRAY['claimed'::text, 'running'::text, 'reported'::text]));
CREATE INDEX attempts_of_task ON mission.attempts USING btree (mission_id, task);
CREATE UNIQUE INDEX attempts_one_live ON mission.attempts USING btree (mission_id, task) WHERE (ended_at IS NULL);
CREATE INDEX holdings_of_artifact ON mission.holdings USING btree (sha256);
CREATE INDEX missions_due ON mission.missions USING btree (deadline) WHERE ((outcome IS NULL) AND (deadline IS NOT NULL));
CREATE INDEX missions_newest ON mission.missions USING btree (created_at, id);
CREATE INDEX missions_open ON mission.missions USING btree (created_at) WHERE (outcome IS NULL);
CREATE INDEX missions_running ON mission.missions USING btree (id) WHERE (status = 'running'::text);
CREATE INDEX missions_unplanned ON mission.missions USING btree (id) WHERE (status = 'created'::text);
CREATE INDEX notices_due ON mission.notices USING btree (due);
CREATE INDEX tasks_on_fleet ON mission.tasks USING btree (demand, mission_id) WHERE on_fleet;
CREATE INDEX tasks_ready ON mission.tasks USING btree (mission_id, demand, priority DESC, "position") WHERE (status = 'ready'::text);
ALTER TABLE ONLY mission.attempts
    ADD CONSTRAINT attempts_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mission.chunks
    ADD CONSTRAINT chunks_sha256_fkey FOREIGN KEY (sha256) REFERENCES mission.artifacts(sha256) ON DELETE CASCADE;
ALTER TABLE ONLY mission.events
    ADD CONSTRAINT events_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mission.holdings
    ADD CONSTRAINT holdings_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mission.holdings
    ADD CONSTRAINT holdings_sha256_fkey FOREIGN KEY (sha256) REFERENCES mission.artifacts(sha256);
ALTER TABLE ONLY mission.logs
    ADD CONSTRAINT logs_token_fkey FOREIGN KEY (token) REFERENCES mission.attempts(token) ON DELETE CASCADE;
ALTER TABLE ONLY mission.notices
    ADD CONSTRAINT notices_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mission.requests
    ADD CONSTRAINT requests_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mission.steps
    ADD CONSTRAINT steps_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mission.tasks
    ADD CONSTRAINT tasks_mission_id_fkey FOREIGN KEY (mission_id) REFERENCES mission.missions(id) ON DELETE CASCADE;
ALTER TABLE mission.attempts ENABLE ROW LEVEL SECURITY;
ALTER TABLE mission.events ENABLE ROW LEVEL SECURITY;
CREATE POLICY granted ON mission.attempts USING (true);
CREATE POLICY granted ON mission.events USING (true);
CREATE POLICY granted ON mission.members USING (true);
CREATE POLICY granted ON mission.missions USING (true);
ALTER TABLE mission.members ENABLE ROW LEVEL SECURITY;
ALTER TABLE mission.missions ENABLE ROW LEVEL SECURITY;
CREATE POLICY operator_insert ON mission.attempts AS RESTRICTIVE FOR INSERT TO mission_operator WITH CHECK ((status <> 'passed'::text));
CREATE POLICY operator_insert ON mission.events AS RESTRICTIVE FOR INSERT TO mission_operator WITH CHECK ((type = ANY (ARRAY['mission/created'::text, 'mission/plan-committed'::text, 'mission/plan-proposed'::text, 'mission/plan-approved'::text, 'mission/plan-rejected'::text, 'mission/approved'::text, 'mission/rejected'::text, 'mission/answered'::text, 'mission/cancelled'::text, 'mission/task-kept'::text, 'mission/evaluation-requested'::text, 'mission/evaluated'::text, 'mission/consultation-requested'::text])));
CREATE POLICY operator_insert ON mission.members AS RESTRICTIVE FOR INSERT TO mission_operator WITH CHECK ((role = 'operator'::text));
CREATE POLICY operator_insert ON mission.missions AS RESTRICTIVE FOR INSERT TO mission_operator WITH CHECK ((status <> 'completed'::text));
CREATE POLICY operator_update ON mission.attempts AS RESTRICTIVE FOR UPDATE TO mission_operator USING (true) WITH CHECK ((status <> 'passed'::text));
CREATE POLICY operator_update ON mission.members AS RESTRICTIVE FOR UPDATE TO mission_operator USING ((role = 'operator'::text));
CREATE POLICY operator_update ON mission.missions AS RESTRICTIVE FOR UPDATE TO mission_operator USING (true) WITH CHECK ((status <> 'completed'::text));
CREATE POLICY scheduler_insert ON mission.attempts AS RESTRICTIVE FOR INSERT TO mission_scheduler WITH CHECK ((status <> 'passed'::text));
CREATE POLICY scheduler_insert ON mission.events AS RESTRICTIVE FOR INSERT TO mission_scheduler WITH CHECK ((type = ANY (ARRAY['mission/task-claimed'::text, 'mission/task-released'::text, 'mission/task-blocked'::text, 'mission/task-unblocked'::text, 'mission/task-lost'::text, 'mission/task-kept'::text, 'mission/evaluation-requested'::text, 'mission/evaluated'::text, 'mission/consultation-requested'::text])));
CREATE POLICY scheduler_insert ON mission.members AS RESTRICTIVE FOR INSERT TO mission_scheduler WITH CHECK ((role = 'scheduler'::text));
CREATE POLICY scheduler_insert ON mission.missions AS RESTRICTIVE FOR INSERT TO mission_scheduler WITH CHECK ((status <> 'completed'::text));
CREATE POLICY scheduler_update ON mission.attempts AS RESTRICTIVE FOR UPDATE TO mission_scheduler USING (true) WITH CHECK ((status <> 'passed'::text));
CREATE POLICY scheduler_update ON mission.members AS RESTRICTIVE FOR UPDATE TO mission_scheduler USING ((role = 'scheduler'::text));
CREATE POLICY scheduler_update ON mission.missions AS RESTRICTIVE FOR UPDATE TO mission_scheduler USING (true) WITH CHECK ((status <> 'completed'::text));
CREATE POLICY verifier_insert ON mission.events AS RESTRICTIVE FOR INSERT TO mission_verifier WITH CHECK ((type = ANY (ARRAY['mission/task-verified'::text, 'mission/task-asked'::text, 'mission/confirmation-asked'::text, 'mission/deferred'::text, 'mission/consulted'::text, 'mission/plan-committed'::text, 'mission/plan-proposed'::text, 'mission/task-claimed'::text, 'mission/task-released'::text, 'mission/task-blocked'::text, 'mission/task-unblocked'::text, 'mission/task-lost'::text, 'mission/task-kept'::text, 'mission/evaluation-requested'::text, 'mission/evaluated'::text, 'mission/consultation-requested'::text])));
CREATE POLICY verifier_insert ON mission.members AS RESTRICTIVE FOR INSERT TO mission_verifier WITH CHECK ((role = 'verifier'::text));
CREATE POLICY verifier_update ON mission.members AS RESTRICTIVE FOR UPDATE TO mission_verifier USING ((role = 'verifier'::text));
CREATE POLICY worker_insert ON mission.events AS RESTRICTIVE FOR INSERT TO mission_worker WITH CHECK ((type = ANY (ARRAY['mission/task-started'::text, 'mission/task-reported'::text])));
CREATE POLICY worker_insert ON mission.members AS RESTRICTIVE FOR INSERT TO mission_worker WITH CHECK ((role = 'worker'::text));
CREATE POLICY worker_insert ON mission.missions AS RESTRICTIVE FOR INSERT TO mission_worker WITH CHECK ((status <> 'completed'::text));
CREATE POLICY worker_update ON mission.attempts AS RESTRICTIVE FOR UPDATE TO mission_worker USING ((status = ANY (ARRAY['claimed'::text, 'running'::text]))) WITH CHECK (((status = ANY (ARRAY['running'::text, 'reported'::text])) OR ((status = 'claimed'::text) AND (batch IS NOT NULL))));
CREATE POLICY worker_update ON mission.members AS RESTRICTIVE FOR UPDATE TO mission_worker USING ((role = 'worker'::text));
CREATE POLICY worker_update ON mission.missions AS RESTRICTIVE FOR UPDATE TO mission_worker USING (true) WITH CHECK ((status <> 'completed'::text));
