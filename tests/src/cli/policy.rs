use crate::support::Folder;

#[test]
fn show_prints_a_file_that_means_the_same() {
    let folder = Folder::new();
    folder.write(
        "pölicy.toml",
        "\u{feff}extends = 'strict'\r\n[limits]\r\ncalls = 7\r\n",
    );
    let shown = folder.run("policy show pölicy.toml");
    for line in [
        "calls = 7\n",
        "cpu_seconds = 5\n",
        "needs_approval = true\n",
    ] {
        assert!(shown.success().contains(line), "{shown:?}");
    }
    folder.write("shown.toml", &shown.stdout);
    assert_eq!(folder.run("policy show shown.toml"), shown);
}

#[test]
fn a_bad_policy_names_the_file_the_place_and_the_cause() {
    let folder = Folder::new();
    folder.write("typo.toml", "[limits]\ncpu_second = 2\n");
    folder.write("utf16.toml", b"\xff\xfe[\0");
    let show = |name| folder.run(&format!("policy show {name}"));
    show("typo.toml").assert_refused(&["typo.toml", "line 2", "did you mean \"cpu_seconds\""]);
    show("utf16.toml").assert_refused(&["utf16.toml", "UTF-8"]);
    show("absent.toml").assert_refused(&["cannot read", "absent.toml"]);
    show("strct").assert_refused(&["did you mean \"strict\""]);
}
