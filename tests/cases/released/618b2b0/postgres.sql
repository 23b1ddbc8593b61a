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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.aliases (
    name text NOT NULL,
    container text NOT NULL
);
CREATE TABLE public.containers (
    id text NOT NULL,
    owner text NOT NULL,
    version bigint NOT NULL,
    expires_at bigint NOT NULL,
    state text NOT NULL
);
CREATE TABLE public.steps (
    container text NOT NULL,
    version bigint NOT NULL,
    request text NOT NULL,
    response text NOT NULL,
    journal bytea NOT NULL
);
INSERT INTO public._sqlx_migrations VALUES (1, 'toolcell', '2026-12-26 20:56:25.388299+00', true, '\xfad1fc2a3fd5b5e1a475dc841e7bd881978923d022285b7fce5493592d670395859ac89b58e83b806e4cc822a901d447', 13414211);
INSERT INTO public.aliases VALUES ('6wgdqfv6jf92kcv5zd3a1d4cz9tma199', 'container_9prhp6krk8k19js45b1hy2sx41');
INSERT INTO public.aliases VALUES ('fe3m14b09f65ffez41gvdndm5n838ayv', 'container_9prhp6krk8k19js45b1hy2sx41');
INSERT INTO public.aliases VALUES ('khfgjnvj2dkee7agv5eyydrt9mhnx691', 'container_9prhp6krk8k19js45b1hy2sx41');
INSERT INTO public.aliases VALUES ('p1prd5hwyk65gfqycwjbzv58p2x7tp3w', 'session_3j741t3bqt7xd75avee1ghx4d0');
INSERT INTO public.aliases VALUES ('6gxqs1cthg8cbym7v1x42d9m0khvq8xs', 'session_3j741t3bqt7xd75avee1ghx4d0');
INSERT INTO public.aliases VALUES ('9hv2vrp33a44w9ecc87v21zrt9km8pxy', 'session_3j741t3bqt7xd75avee1ghx4d0');
INSERT INTO public.containers VALUES ('container_9prhp6krk8k19js45b1hy2sx41', '5vfwwgcxbf7kxbwf1h4xebb8ntz3fd64', 4, 1798404985525, '{"created_at":1798318585481,"journal_from":1,"journal_full":false,"has_run":true,"cell":"srvtoolu_kr30bv92yxam141efw1wz53d7b","issued":{"toolu_aa9e01c0d7123cc0c9ae8014":1798318585525},"displaced":[],"last_request":"5pfbfbzf9qzmaz11dbvb3p8gk3n1jn37"}');
INSERT INTO public.containers VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', '5vfwwgcxbf7kxbwf1h4xebb8ntz3fd64', 7, 1798404985554, '{"created_at":1798318585530,"journal_from":1,"journal_full":false,"has_run":true,"cell":"last","issued":{"toolu_f6adad919e736476a94b8d5e":1798318585551},"displaced":[],"last_request":"q8qz052nrtw9ye76bym7edy9s02m9kap"}');
INSERT INTO public.steps VALUES ('container_9prhp6krk8k19js45b1hy2sx41', 1, '3rq5a56pxa9nmx3rdatn2jq5bhhp5n7d', '{"id":"msg_w76bm993r2h27h4abnmp0w9vnz","model":"scripted","content":[{"type":"server_tool_use","id":"srvtoolu_mvwxrhne3q8vmbdpjtar1fskfv","name":"code_execution","input":{"code":"import uuid\nkept = uuid.uuid4().hex\nprint(kept)"},"caller":{"type":"direct"}},{"type":"code_execution_tool_result","tool_use_id":"srvtoolu_mvwxrhne3q8vmbdpjtar1fskfv","content":{"type":"code_execution_result","stdout":"ac808775bdb549c0881397866a8f461e\n","stderr":"","return_code":0,"content":[]}}],"usage":{"input_tokens":100,"output_tokens":10},"ending":null}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9fa400000000000000ad0000000000000028b52ffd20a42105000006686f737465647a2955ab3d1979ae2b0454c93615419300000000000123737276746f6f6c755f6d76777872686e65337138766d6264706a7461723166736b66762f696d706f727420757569640a6b657074203d20757569642e757569643428292e6865780a7072696e74286b65707429000085e2f2800fd5e5fd5e62b672e943854f178b2a1878dc99ece3faf198030080808080028080802080808004070000a81a27ce7fdc');
INSERT INTO public.steps VALUES ('container_9prhp6krk8k19js45b1hy2sx41', 2, '3rq5a56pxa9nmx3rdatn2jq5bhhp5n7d', '{"id":"msg_w76bm993r2h27h4abnmp0w9vnz","model":"scripted","content":[{"type":"server_tool_use","id":"srvtoolu_mvwxrhne3q8vmbdpjtar1fskfv","name":"code_execution","input":{"code":"import uuid\nkept = uuid.uuid4().hex\nprint(kept)"},"caller":{"type":"direct"}},{"type":"code_execution_tool_result","tool_use_id":"srvtoolu_mvwxrhne3q8vmbdpjtar1fskfv","content":{"type":"code_execution_result","stdout":"ac808775bdb549c0881397866a8f461e\n","stderr":"","return_code":0,"content":[]}},{"type":"text","text":"Kept."}],"usage":{"input_tokens":200,"output_tokens":20},"ending":{"stop_reason":"end_turn","stop_sequence":null,"container":{"id":"container_9prhp6krk8k19js45b1hy2sx41","expires_at":"2026-12-27T20:56:25.492Z"}}}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9f1d00000000000000260000000000000028b52ffd201de900000206686f737465647a2955ab3d1979ae2b0454c9361541930000000000eb923070');
INSERT INTO public.steps VALUES ('container_9prhp6krk8k19js45b1hy2sx41', 3, 'g3syx853am6v77qq22db1qv2kj6f9bf6', '{"id":"msg_1btg2ha7ax60mtac92btzwjnwy","model":"scripted","content":[{"type":"server_tool_use","id":"srvtoolu_kr30bv92yxam141efw1wz53d7b","name":"code_execution","input":{"code":"print(await lookup({''key'': ''a''}), await lookup({''key'': ''b''}), kept)"},"caller":{"type":"direct"}},{"type":"tool_use","id":"toolu_code_b0db57c61c50a5421ecd0d75","name":"lookup","input":{"key":"a"},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_kr30bv92yxam141efw1wz53d7b"}}],"usage":{"input_tokens":100,"output_tokens":10},"ending":{"stop_reason":"tool_use","stop_sequence":null,"container":{"id":"container_9prhp6krk8k19js45b1hy2sx41","expires_at":"2026-12-27T20:56:25.513Z"}}}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9fe900000000000000d50000000000000028b52ffd20e9650600b40b0206686f73746564027e2f6877701c848e751255c24517300101066c6f6f6b757001ae2600000123737276746f6f6c755f6b723330627639327978616d31343165667731777a3533643762437072696e7428617761697420287b276b6579273a202761277d292c20626b65707429060085e2f2800fe6a3b054795aee5205ddf6d35f66af4381c701008080808002808080208080800402d5938bed0e1e7b22737072656164223a747275652c226b657973223a5b226b6579225d7d0500bd2a1730105cc28f5a0c18b0193a5723e7');
INSERT INTO public.steps VALUES ('container_9prhp6krk8k19js45b1hy2sx41', 4, '5pfbfbzf9qzmaz11dbvb3p8gk3n1jn37', '{"id":"msg_yma7b9eg1x08hmr4skcr1ddd3b","model":"m","content":[{"type":"tool_use","id":"toolu_code_aa9e01c0d7123cc0c9ae8014","name":"lookup","input":{"key":"b"},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_kr30bv92yxam141efw1wz53d7b"}}],"usage":{"input_tokens":0,"output_tokens":0},"ending":{"stop_reason":"tool_use","stop_sequence":null,"container":{"id":"container_9prhp6krk8k19js45b1hy2sx41","expires_at":"2026-12-27T20:56:25.525Z"}}}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9f5f00000000000000680000000000000028b52ffd205ff902000406686f73746564027e2f6877701c848e751255c24517300201066c6f6f6b757002e628000004000105666972737405898a0102a8ceda9104066c6f6f6b75701e7b22737072656164223a747275652c226b657973223a5b226b6579225d7d5c8dc5d6');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 1, 'setup', '{"tools":[{"name": "echo", "input_schema": {"type": "object", "properties": {"x": {}}}}, {"name": "refund", "input_schema": {"properties": {"order": {"type": "integer"}}}}, {"name": "sum", "input_schema": {"properties": {"values": {}}}}],"convention":null}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9f1d00000000000000180000000000000028b52ffd201d7d000048000676616c75657300010034380246610e52');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 2, '', '', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9f31000000000000002b0000000000000028b52ffd2031150100e0000676616c7565730009676976656e2e74787408646f6e6ec3a9657301001f3802749aed3f');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 3, 'rex1rce4d0w9knh7449erexbxf91qmbj', '{"id":"session_3j741t3bqt7xd75avee1ghx4d0","expires_at":"2026-12-27T20:56:25.539Z","calls":[],"pending":[],"cancelled":[],"deadline_seconds":null,"result":{"stdout":"","stderr":"","return_code":0,"limit":null,"calls":[]}}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9f7b00000000000000840000000000000028b52ffd207bd90300010676616c756573af27f099bbb476107856cb95afca72b400000000000123737276746f6f6c755f7367717738656e6d726362337a76323368356265707479727079066e203d2034310000d1ddf8860ff7a2d27ef991ea484d06cd33a478e505d1c6efe3faf1980300808080800280808020808080040700009d0fd5b16c9e');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 4, 'f4xn3xqcyv5w81zyddhf3de8fwms37hk', '{"id":"session_3j741t3bqt7xd75avee1ghx4d0","expires_at":"2026-12-27T20:56:25.543Z","calls":[{"type":"tool_use","id":"toolu_4fba59edcc18f096bf59f383","name":"echo","input":{},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_np3qdzj8089ywrznjhjj8f4c9f"},"needs_approval":false}],"pending":[{"type":"tool_use","id":"toolu_4fba59edcc18f096bf59f383","name":"echo","input":{},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_np3qdzj8089ywrznjhjj8f4c9f"},"needs_approval":false}],"cancelled":[],"deadline_seconds":null,"result":null}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9fad00000000000000b60000000000000028b52ffd20ad690500030676616c756573258b0c7af74048e9eb056b1124d0d3000101046563686f01b70a00000123737276746f6f6c755f6e703371647a6a383038397977727a6e6a686a6a386634633966126e203d20300a6177616974206563686f2829046563686f00d1ddf8860fcc3ebd7c9cb58244f3e640dda50c295ed327008080808002808080208080800402f8c6c3ea02046563686f1a7b22737072656164223a66616c73652c226b657973223a5b5d7d69b5e838');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 5, 'cancel', '{"id":"session_3j741t3bqt7xd75avee1ghx4d0","expires_at":"2026-12-27T20:56:25.547Z","calls":[],"pending":[],"cancelled":[{"type":"tool_use","id":"toolu_4fba59edcc18f096bf59f383","name":"echo","input":{},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_np3qdzj8089ywrznjhjj8f4c9f"},"needs_approval":false}],"deadline_seconds":null,"result":{"stdout":"","stderr":"toolcell: limit cancelled: the host cancelled the script. Variables and files are as they were before this script; its tool calls (1) are not undone.\n","return_code":137,"limit":"cancelled","calls":[{"type":"tool_use","id":"toolu_4fba59edcc18f096bf59f383","name":"echo","input":{},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_np3qdzj8089ywrznjhjj8f4c9f"}}]}}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9fc900000000000000af0000000000000028b52ffd20c93505007209232b9045e98fe8fb2ccfcc4ca77e36ea50bf116943935d3fdc8648b2bb44e3e540170a3686b4c18a57fbd6f60e8a55185838093782d37b61440239abb276dded73bf4ff8b97ec695127ac6dc1c80d9333ee91164e75488bdc82c773af362635ef774fd274ac8dafb619efe51cda6bbbd08d4526aad6b79584b1914381a1704c241859210c01078704eca3409430800f250cb5697e12a8352f668696853ac9b365382b9074a2f7a48');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 6, '4znjpqwf17jy15551x7v1f2sxqa56s76', '{"id":"session_3j741t3bqt7xd75avee1ghx4d0","expires_at":"2026-12-27T20:56:25.551Z","calls":[{"type":"tool_use","id":"toolu_1c3f8cc1e7a133d5c2fd9b00","name":"echo","input":{"x":1},"caller":{"type":"code_execution_20260120","tool_id":"last"},"needs_approval":false},{"type":"tool_use","id":"toolu_f6adad919e736476a94b8d5e","name":"echo","input":{"x":2},"caller":{"type":"code_execution_20260120","tool_id":"last"},"needs_approval":false}],"pending":[{"type":"tool_use","id":"toolu_1c3f8cc1e7a133d5c2fd9b00","name":"echo","input":{"x":1},"caller":{"type":"code_execution_20260120","tool_id":"last"},"needs_approval":false},{"type":"tool_use","id":"toolu_f6adad919e736476a94b8d5e","name":"echo","input":{"x":2},"caller":{"type":"code_execution_20260120","tool_id":"last"},"needs_approval":false}],"cancelled":[],"deadline_seconds":null,"result":null}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9fe000000000000000c50000000000000028b52ffd20e0e50500a40a030676616c756573258b0c7af74048e9eb056b1124d0d3000301046563686f03be06000001046c617374387072696e74286e2c202a6177616974206173796e63696f2e676174686572282831292c203229292c2027656e64272900d1ddf8860f5d5d7b96e0d0f9b774cdc6a35b0f4c2dbd6401808080800280808020808080040295ea9e9a0e1d7b22737072656164223a66616c73652c226b657973223a5b2278225d7d02a0dd8fc7030500c41479a42a85093759fa29725551c245e40f');
INSERT INTO public.steps VALUES ('session_3j741t3bqt7xd75avee1ghx4d0', 7, 'q8qz052nrtw9ye76bym7edy9s02m9kap', '{"id":"session_3j741t3bqt7xd75avee1ghx4d0","expires_at":"2026-12-27T20:56:25.554Z","calls":[],"pending":[{"type":"tool_use","id":"toolu_f6adad919e736476a94b8d5e","name":"echo","input":{"x":2},"caller":{"type":"code_execution_20260120","tool_id":"last"},"needs_approval":false}],"cancelled":[],"deadline_seconds":null,"result":null}', '\x544f4f4c43454c4c01006c1d31e8008ddc652b560e92864a6a6ab1f01417b3a8a9a0973314c60ee7cc9f3000000000000000390000000000000028b52ffd2030810100060676616c756573258b0c7af74048e9eb056b1124d0d3000301046563686f03c5080000040100055b312e355d05c11d6cb67f03');
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.aliases
    ADD CONSTRAINT aliases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.containers
    ADD CONSTRAINT containers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (container, version);
CREATE INDEX aliases_by_container ON public.aliases USING btree (container);
CREATE INDEX containers_by_expiry ON public.containers USING btree (expires_at);
CREATE INDEX steps_by_request ON public.steps USING btree (container, request, version);
ALTER TABLE ONLY public.aliases
    ADD CONSTRAINT aliases_container_fkey FOREIGN KEY (container) REFERENCES public.containers(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_container_fkey FOREIGN KEY (container) REFERENCES public.containers(id) ON DELETE CASCADE;
