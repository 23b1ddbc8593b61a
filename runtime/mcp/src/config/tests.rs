use super::{endpoint::Endpoint, variables::Context, *};

fn server(entry: &str) -> Result<Arc<ServerConfig>, String> {
    let environment = |name: &str| (name == "TOKEN").then(|| "s3cret${X}".to_owned());
    let text = format!("\u{feff}{{\"mcpServers\":\r\n{{\"s\": {entry}}}}}");
    Ok(McpConfig::parse(&text, &Context::new(None, &environment))?
        .servers
        .remove(0))
}

#[test]
fn variables_expand_once() {
    let config = server(
        r#"{"command": "x", "args": ["-${TOKEN}-${env:TOKEN}", "${NO:-é}", "$HOME ${", 80]}"#,
    )
    .unwrap();
    let Ok(Endpoint::Stdio(launch)) = &config.endpoint else {
        panic!()
    };
    assert_eq!(
        launch.args,
        ["-s3cret${X}-s3cret${X}", "é", "$HOME ${", "80"]
    );
}

#[test]
fn a_fault_of_one_server_is_not_a_fault_of_the_file() {
    let fault = |entry| {
        server(entry)
            .unwrap()
            .endpoint
            .as_ref()
            .err()
            .unwrap()
            .clone()
    };
    assert_eq!(
        fault(r#"{"command": "${NO}"}"#),
        "the environment variable NO is not set"
    );
    assert_eq!(fault("{}"), r#"it needs either "command" or "url""#);
    assert_eq!(
        fault(r#"{"url": "localhost:80"}"#),
        r#"its "url" is not an http or https URL"#
    );
}

#[test]
fn errors_name_the_place() {
    let error = server(r#"{"configs": {"rm": {"enable": false}}}"#)
        .err()
        .unwrap();
    assert!(
        error.starts_with("mcpServers.s.configs.rm.enable: unknown field"),
        "{error}"
    );
    assert!(
        McpConfig::from_json("{}")
            .unwrap_err()
            .to_string()
            .contains("mcpServers")
    );
    assert!(server(r#"{"startup_seconds": -1}"#).is_err());
}

#[test]
fn a_tools_own_config_beats_the_default() {
    let config = server(
        r#"{"default_config": {"enabled": false, "defer_loading": true},
                "configs": {"a": {"enabled": true}, "b": {"defer_loading": false}}}"#,
    )
    .unwrap();
    let settings = |tool| (config.is_enabled(tool), config.is_deferred(tool, false));
    assert_eq!(
        ["a", "b", "c"].map(settings),
        [(true, true), (false, false), (false, true)]
    );

    assert!(server("{}").unwrap().is_deferred("a", true));
    assert!(
        !server(r#"{"configs": {"b": {"defer_loading": true}}}"#)
            .unwrap()
            .is_deferred("a", true)
    );
}

#[test]
fn credentials_are_hidden() {
    let config =
        server(r#"{"url": "http://h/?k=abcdefg", "headers": {"Authorization": "Bearer 1234567"}}"#)
            .unwrap();
    let message = config.redact("http://h/?k=abcdefg refused 1234567 and abcdefg".into());
    assert_eq!(message, "[hidden] refused [hidden] and [hidden]");
}

fn file(text: &str, path: Option<&str>) -> Vec<Arc<ServerConfig>> {
    let environment = |name: &str| match name {
        "HOME" => Some("/home/ada".to_owned()),
        "API_KEY" => Some("k3y-k3y".to_owned()),
        _ => None,
    };
    let context = Context::new(path.map(Path::new), &environment);
    McpConfig::parse(text, &context).unwrap().servers
}

fn launch(server: &ServerConfig) -> &endpoint::Launch {
    match &server.endpoint {
        Ok(Endpoint::Stdio(launch)) => launch,
        other => panic!("{:?}", other.as_ref().err()),
    }
}

/// What is left of three tools of the server `shop`, or why it is not started.
fn tools_left(file_keys: &str, entry_keys: &str) -> Result<String, String> {
    let text =
        format!(r#"{{"mcpServers": {{"shop": {{"command": "x", {entry_keys}}}}}, {file_keys}}}"#);
    let Some(server) = file(&text, None).pop() else {
        return Ok("off".into());
    };
    server.endpoint.as_ref().map_err(String::clone)?;
    let tools = ["look", "shop_list", "wipe"].into_iter();
    Ok(Vec::from_iter(tools.filter(|tool| server.is_enabled(tool))).join(" "))
}

#[test]
fn an_entrys_restrictions_are_honoured_in_every_spelling() {
    for (keys, left) in [
        (r#""disabledTools": ["wipe"]"#, "look shop_list"),
        (r#""disabled_tools": "WIPE, look""#, "shop_list"),
        (r#""excludeTools": ["shop__w*"]"#, "look shop_list"),
        (r#""toolBlacklist": ["mcp__shop__wipe"]"#, "look shop_list"),
        (
            r#""disabledTools": ["wipe"], "disabledTools": []"#,
            "look shop_list",
        ),
        (
            r#""disabledTools": ["wipe"], "configs": {"wipe": {"enabled": true}}"#,
            "look shop_list",
        ),
        (
            r#""includeTools": ["look", "wipe"], "excludeTools": ["wipe"]"#,
            "look",
        ),
        (r#""enabled_tools": ["shop__look"]"#, "look"),
        (r#""allowedTools": ["shop_*"]"#, "shop_list"),
        (r#""allowedTools": []"#, ""),
        (r#""tools": ["*"]"#, "look shop_list wipe"),
        (r#""tools": ["look"]"#, "look"),
        (
            r#""tools": {"exclude": ["wipe"], "resources": true}"#,
            "look shop_list",
        ),
        (r#""tools": {"wipe": false}"#, "look shop_list"),
        (r#""allowedTools": ["mcp__shop__look"]"#, "look"),
        (
            r#""env": {"TOOL_DIR": "a"}, "settings": {"allowedHosts": ["a"]}, "disabledPrompts": ["a"]"#,
            "look shop_list wipe",
        ),
        (
            r#""tool_configuration": {"enabled": true, "allowed_tools": ["look"]}"#,
            "look",
        ),
        (r#""tool_configuration": {"enabled": false}"#, "off"),
        (r#""disabled": true"#, "off"),
        (r#""enabled": false"#, "off"),
        (r#""isActive": false"#, "off"),
        (
            r#""disabled": false, "disabledTools": null, "readOnly": false"#,
            "look shop_list wipe",
        ),
        (
            r#""alwaysAllow": ["look"], "autoApprove": [], "tool_timeout_sec": 9"#,
            "look shop_list wipe",
        ),
    ] {
        assert_eq!(tools_left("", keys).as_deref(), Ok(left), "{keys}");
    }
}

#[test]
fn a_files_restrictions_are_honoured() {
    for (keys, left) in [
        (r#""disabledTools": ["wipe"]"#, "look shop_list"),
        (
            r#""tools": {"exclude": ["shop__wipe"], "sandbox": true}"#,
            "look shop_list",
        ),
        (r#""tools": {"shop_w*": false}"#, "look shop_list"),
        (
            r#""permissions": {"deny": ["Bash(rm [:*)", "mcp__shop__wipe"], "allow": ["Read"]}"#,
            "look shop_list",
        ),
        (r#""permissions": {"deny": ["mcp__shop"]}"#, ""),
        (r#""amp.tools.disable": ["wipe"]"#, "look shop_list"),
        (r#""includeTools": ["look"]"#, "look"),
        (r#""tools": ["read", "@shop/look"]"#, "look"),
        (r#""tools": ["@shop"]"#, "look shop_list wipe"),
        (r#""blocklist": ["wipe"]"#, "look shop_list"),
        (r#""mcp": {"disabledTools": ["wipe"]}"#, "look shop_list"),
        (r#""mcp": {"includeTools": ["look"]}"#, "look"),
        (r#""mcp": {"enabled": false}"#, "off"),
        (r#""mcp": {"excluded": ["shop"]}"#, "off"),
        (r#""mcp": {"allowed": ["other"]}"#, "off"),
        (r#""disabledMcpjsonServers": ["shop"]"#, "off"),
        (
            r#""mcp": {"allowed": ["shop"]}, "theme": "dark", "allowedTools": ["Bash"]"#,
            "look shop_list wipe",
        ),
    ] {
        assert_eq!(tools_left(keys, "").as_deref(), Ok(left), "{keys}");
    }
}

#[test]
fn a_restriction_that_cannot_be_honoured_stops_its_server() {
    for (key, value) in [
        ("dissabledTools", r#"["wipe"]"#),
        ("disabledTools", r#"[{"name": "wipe"}]"#),
        ("disabledTools", r#"["[wipe"]"#),
        ("disabled", r#""true""#),
        ("tools", r#"{"wipe": {"approval_mode": "prompt"}}"#),
        ("require_approval", r#"["wipe"]"#),
        ("readOnly", "true"),
        ("alwaysDeny", r#"["wipe"]"#),
        ("autoBlock", r#"["wipe"]"#),
        ("disabledAutoApproveTools", r#"["wipe"]"#),
        ("exclude_tags", r#"["admin"]"#),
        ("filter", r#"{"mode": "block", "list": ["wipe"]}"#),
        ("options", r#"{"toolFilter": {"list": ["wipe"]}}"#),
        ("settings", r#"{"exclude": ["wipe"]}"#),
        ("sandboxEnabled", "true"),
    ] {
        let refusal = tools_left("", &format!("{key:?}: {value}")).unwrap_err();
        assert!(
            refusal.contains(&format!("because {key:?} seems")),
            "{refusal}"
        );
    }
    assert!(tools_left(r#""permissions": {"ask": ["mcp__shop__wipe"]}"#, "").is_err());
    assert!(tools_left(r#""permission": {"*": "ask"}"#, "").is_err());
    assert!(tools_left(r#""disabledTools": {"shop": ["wipe"]}"#, "").is_err());
}

#[test]
fn a_denial_holds_under_a_tools_python_name_and_for_a_tool_named_like_a_key() {
    let config = server(r#"{"disabledTools": ["s__move_file"], "tools": {"block": false}}"#);
    let config = config.unwrap();
    let enabled = ["move-file", "block", "look"].map(|tool| config.is_enabled(tool));
    assert_eq!(enabled, [false, false, true]);
}

#[test]
fn a_name_that_fits_no_tool_is_warned_of() {
    let config = server(r#"{"disabledTools": ["wype", "l*"], "includeTools": ["lok"]}"#).unwrap();
    assert_eq!(
        config.warnings(&["look".into(), "wipe".into()]),
        [
            r#"it has no tool "lok", which "includeTools" names"#,
            r#"it has no tool "wype", which "disabledTools" names"#
        ]
    );
}

#[test]
fn each_clients_layout_gives_the_same_server() {
    let entry = r#"{"command": "npx", "args": ["-y", "a//b"], "env": {"KEY": "${API_KEY}"}}"#;
    for text in [
        format!(r#"{{"mcpServers": {{"s": {entry}}}}}"#),
        format!("// ours\n{{\"servers\": {{/* one */ \"s\": {entry},}},\n\"inputs\": [],}}"),
        format!("```json\n{{\"mcpServers\": {{\"s\": {entry}}}}}\n```\n"),
        format!(r#"{{"editor.tabSize": 2, "mcp": {{"servers": {{"s": {entry}}}}}}}"#),
        format!(r#"{{"context_servers": {{"s": {entry}}}}}"#),
        r#"{"mcp": {"s": {"type": "local", "command": ["npx", "-y", "a//b"], "environment": {"KEY": "{env:API_KEY}"}}}}"#.into(),
        r#"{"mcpServers": {"s": {"command": "npx -y a//b", "url": "", "env": {"KEY": "$API_KEY", "NO": null}}}}"#.into(),
        format!(r#"{{"servers": {{"s": {}}}}}"#, entry.replace("API_KEY", "input:api-key")),
    ] {
        let servers = file(&text, None);
        let launch = launch(&servers[0]);
        assert_eq!((&*launch.command, launch.args.join(" ")), ("npx", "-y a//b".into()), "{text}");
        assert_eq!(launch.env[0], ("KEY".into(), "k3y-k3y".into()), "{text}");
        assert_eq!(launch.env.len(), 2, "{text}");
    }
}

#[test]
fn editors_variables_are_paths() {
    let args = |path: &str, args: &str| {
        let text = format!(r#"{{"servers": {{"s": {{"command": "x", "args": {args}}}}}}}"#);
        launch(&file(&text, Some(path))[0]).args.join(" ")
    };
    let project = r#"["${workspaceFolder}${/}a", "${workspaceFolderBasename}"]"#;
    assert_eq!(args("/src/app/.vscode/mcp.json", project), "/src/app/a app");
    assert_eq!(args("/src/app/.mcp.json", project), "/src/app/a app");
    let working = std::env::current_dir().unwrap();
    for path in ["/home/ada/.cursor/mcp.json", "/etc/servers.json"] {
        assert_eq!(Path::new(&args(path, r#"["${workspaceFolder}"]"#)), working);
    }
    assert_eq!(
        args(
            "/a.json",
            r#"["${userHome}/a", "~/b", "~", "HEAD~1", "~bob", "{env: {}}"]"#
        ),
        r#"/home/ada/a /home/ada/b /home/ada HEAD~1 ~bob {env: {}}"#
    );
}

#[test]
fn an_input_has_its_default_or_names_the_variable_to_set() {
    let text = r#"{"inputs": [{"id": "region", "default": "eu"}, {"id": "db-password"}], "servers": {
        "a": {"command": "${input:region}"}, "b": {"command": "${input:db-password}"}}}"#;
    let servers = file(text, None);
    assert_eq!(launch(&servers[0]).command, "eu");
    assert_eq!(
        servers[1].endpoint.as_ref().err().unwrap(),
        "only an editor can ask for ${input:db-password}: set the environment variable DB_PASSWORD"
    );
}

#[test]
fn an_env_file_is_read_from_the_project_and_its_credentials_are_hidden() {
    let project = tempfile::tempdir().unwrap();
    let variables = "\u{feff}# ours\r\nexport DB_TOKEN=\"open sesame\"\r\nPORT=1\r\n";
    std::fs::write(project.path().join(".env"), variables).unwrap();
    let text = r#"{"servers": {"s": {"command": "x", "envFile": ".env", "env": {"PORT": 2}}}}"#;
    let servers = file(text, project.path().join(".vscode/mcp.json").to_str());
    let env: IndexMap<_, _> = launch(&servers[0]).env.iter().cloned().collect();
    assert_eq!((&*env["DB_TOKEN"], &*env["PORT"]), ("open sesame", "2"));
    assert_eq!(servers[0].redact("bad open sesame".into()), "bad [hidden]");
}

#[test]
fn an_error_after_a_comment_has_the_files_line_and_column() {
    let error =
        McpConfig::from_json("/* a\nb */ {\"servers\": {\"s\": {\"args\": 1}}}").unwrap_err();
    assert!(
        error.to_string().ends_with("at line 2 column 33"),
        "{error}"
    );
    assert!(
        McpConfig::from_json("// soon\n")
            .unwrap_err()
            .to_string()
            .starts_with("it is empty")
    );
}
