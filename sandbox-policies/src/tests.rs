use crate::limits::FIELDS;
use crate::{Policy, PolicyError};

const RULES: &str = r#"
extends = "strict"
[limits]
cpu_seconds = 0.25
calls = 1_000

[[rules]]
allow = false

[[rules]]
tools = ["crm__*", "größe.{get,set}", 'a"b\*']
allow = true
max_calls = 10

[[rules]]
tools = "crm__add_note"
needs_approval = false
max_calls = 2

[[rules]]
hints = { read_only = false, destructive = true }
allow = false
"#;

fn fault(text: &str) -> String {
    Policy::from_toml(text).unwrap_err().to_string()
}

#[test]
fn presets_are_valid_and_give_a_reason_for_each_limit() {
    for (name, text) in [
        ("default", include_str!("../presets/default.toml")),
        ("strict", include_str!("../presets/strict.toml")),
        ("hosted", include_str!("../presets/hosted.toml")),
    ] {
        Policy::preset(name).unwrap().validate().unwrap();
        let lines: Vec<_> = text.lines().collect();
        for field in FIELDS {
            let key = format!("{} =", field.name);
            match lines.iter().position(|line| line.starts_with(&key)) {
                Some(at) => assert!(lines[at - 1].starts_with("# "), "{name}: {key}"),
                None => assert_ne!(name, "default", "{key}"),
            }
        }
    }
}

#[test]
fn a_file_changes_only_what_it_states() {
    let mut expected = Policy::preset("hosted").unwrap();
    expected.limits.memory_mib = 128;
    let text = "extends = 'hosted'\n[limits]\nmemory_mib = 128";
    assert_eq!(Policy::from_toml(text).unwrap(), expected);
    assert_eq!(Policy::from_toml("").unwrap(), Policy::default());
    assert!(!Policy::default().has_tool_rules());
}

#[test]
fn each_setting_comes_from_the_last_rule_that_states_it() {
    let policy = Policy::from_toml(RULES).unwrap();
    let access = |tool, read_only, destructive| {
        let access = policy.access(tool, read_only, destructive);
        (access.allowed, access.needs_approval, access.max_calls)
    };
    assert_eq!(access("mail__read", true, false), (false, false, None));
    assert_eq!(access("crm__find", true, true), (true, false, Some(10)));
    // Allowing a tool does not lift the preset's approval.
    assert_eq!(access("crm__add", false, false), (true, true, Some(10)));
    assert_eq!(
        access("crm__add_note", false, false),
        (true, false, Some(2))
    );
    assert_eq!(access("crm__purge", false, true), (false, true, Some(10)));
}

#[test]
fn patterns_match_whole_names_of_any_characters() {
    let policy = Policy::from_toml(RULES).unwrap();
    for name in ["crm__", "crm__a/b.", "crm__a\nb", "größe.get", "a\"b*"] {
        assert!(policy.access(name, true, false).allowed, "{name}");
    }
    for name in ["xcrm__a", "CRM__a", "größe.gets", "größe_get", "a\"bc"] {
        assert!(!policy.access(name, true, false).allowed, "{name}");
    }
}

#[test]
fn to_toml_round_trips() {
    let presets = ["default", "strict", "hosted"].map(|name| Policy::preset(name).unwrap());
    for policy in presets.into_iter().chain(Policy::from_toml(RULES)) {
        assert_eq!(Policy::from_toml(&policy.to_toml()).unwrap(), policy);
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", RULES.replace('\n', "\r\n"));
    assert_eq!(
        Policy::from_toml(&saved).unwrap(),
        Policy::from_toml(RULES).unwrap()
    );
}

#[test]
fn faults_give_their_place_and_cause() {
    for (text, message) in [
        (
            "[limits]\n  cpu_secs = 2",
            "line 2, column 3: unknown key \"cpu_secs\"; did you mean \"cpu_seconds\"?",
        ),
        ("[limits]\ncpu = 2", "did you mean \"cpu_seconds\"?"),
        ("[limits]\nmemory_mb = 2", "did you mean \"memory_mib\"?"),
        ("[limits]\nmemory = 2", "did you mean \"memory_mib\"?"),
        (
            "[limits]\nzzz = 2",
            "expected one of cpu_seconds, sleep_seconds",
        ),
        ("[limit]", "did you mean \"limits\"?"),
        (
            "extends = 'stirct'",
            "line 1, column 11: there is no policy preset \"stirct\"; did you mean \"strict\"?",
        ),
        ("cpu_seconds = 2", "cpu_seconds belongs under [limits]"),
        (
            "[limits]\nextends = 'strict'",
            "extends belongs above the first table",
        ),
        ("[limits]\ncalls = '5'", "not the text \"5\""),
        (
            "[limits]\ncalls = 1.5",
            "calls must be a whole number from 0 to 1000000000, not 1.5",
        ),
        ("[limits]\ncalls = -1", "not -1"),
        ("[limits]\ncpu_seconds = nan", "not nan"),
        ("[limits]\ncpu_seconds = inf", "not inf"),
        ("[limits]\nmemory_mib = 63", "from 64 to 4095, not 63"),
        ("[limits]\nmemory_mib = 4096", "from 64 to 4095, not 4096"),
        (
            "[limits]\ncalls = 1\ncalls = 2",
            "line 3, column 1: duplicate key",
        ),
        ("[limits", "line 1"),
        (
            "[rules]\nallow = false",
            "rules must be tables headed [[rules]]",
        ),
        ("[[rules]]\ntools = 'a'", "this rule does nothing"),
        ("[[rules]]\ntools = []\nallow = false", "not an empty list"),
        (
            "[[rules]]\ntools = 'a['\nallow = false",
            "line 2, column 9: error parsing glob 'a['",
        ),
        (
            "[[rules]]\napproval = true",
            "did you mean \"needs_approval\"?",
        ),
        ("[[rules]]\ndeny = true", "allow = false"),
        ("[[rules]]\nallow = 'no'", "allow must be true or false"),
        (
            "[[rules]]\nmax_calls = -1",
            "max_calls must be a whole number",
        ),
        ("[[rules]]\nread_only = true", "belongs in a rule's hints"),
        (
            "[[rules]]\nhints.readonly = true",
            "did you mean \"read_only\"?",
        ),
    ] {
        assert!(
            fault(text).contains(message),
            "{text:?} gave {}",
            fault(text)
        );
    }
}

#[test]
fn load_tells_a_misspelt_preset_from_a_missing_file() {
    let message = Policy::load("Hosted").unwrap_err().to_string();
    assert!(message.ends_with("did you mean \"hosted\"?"), "{message}");
    assert!(matches!(
        Policy::load("hosted.toml"),
        Err(PolicyError::Read { .. })
    ));
}

#[test]
fn validate_catches_limits_set_in_code() {
    let mut policy = Policy::default();
    policy.limits.call_seconds = f64::NAN;
    let message = policy.validate().unwrap_err().to_string();
    assert!(
        message.contains("call_seconds must be a number"),
        "{message}"
    );
}
