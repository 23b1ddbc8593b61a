use super::project;

#[test]
fn the_format_and_the_convention_choose_the_text() {
    let folder = project("");
    let stubs = |flags| {
        folder
            .run(&format!("stubs --tools tools.json {flags}"))
            .success()
            .to_owned()
    };
    assert_eq!(stubs(""), stubs("--format pyi"));
    assert!(stubs("").contains("async def look("));
    assert!(stubs("--convention blocking").contains("\ndef look("));
    assert_ne!(stubs("--format prompt"), stubs(""));
    assert!(stubs("--format prompt").contains("Reads."));
}

#[test]
fn the_policy_hides_denied_tools_and_sets_the_stated_limits() {
    let folder = project("");
    folder.write(
        "policy.toml",
        "[limits]\nmemory_mib = 321\n[[rules]]\ntools = 'charge'\nallow = false",
    );
    let run = folder.run("stubs --tools tools.json --format prompt --policy policy.toml");
    let prompt = run.success();
    assert!(
        prompt.contains("look(") && prompt.contains("321") && !prompt.contains("charge"),
        "{prompt}"
    );
}

#[test]
fn a_broken_schema_is_a_warning() {
    let folder = project("");
    let tool = r#"[{"name": "odd", "input_schema": {"type": "object", "properties": {"x": {"type": "text"}}}}]"#;
    let run = folder
        .write("tools.json", tool)
        .run("stubs --tools tools.json");
    assert!(run.success().contains("def odd("));
    assert!(
        run.stderr.starts_with("toolcell: warning: tools.json: "),
        "{run:?}"
    );
}
