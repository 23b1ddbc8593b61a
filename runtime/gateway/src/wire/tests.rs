use toolcell_json::{Object, to_text};

use super::*;

fn object(json: &str) -> Object {
    Object::parse(json).unwrap()
}

fn message(content: &str) -> Result<Message, Invalid> {
    Message::new(object(&format!(r#"{{"role":"user","content":{content}}}"#)))
}

#[test]
fn a_prompt_is_written_as_it_was_read() {
    let json = concat!(
        r#"{"z":1.10,"model":"m","tools":[{"novel":1e2,"name":"a"}],"#,
        r#""tool_choice":{"x":[],"type":"sometimes"},"messages":[{"content":["#,
        r#"{"text":"\u00e9","type":"text","n":123456789012345678901234567890},"#,
        r#"{"type":"hologram","b":{"d":1,"c":2}}],"role":"user","name":"Ada"}]}"#,
    );
    let prompt = Prompt::new(object(json)).unwrap();
    assert_eq!(to_text(&prompt.to_object()), json);
    let [text, unknown] = &prompt.messages[0].content[..] else {
        panic!("two blocks were given");
    };
    assert_eq!((text.as_text(), unknown.name()), (Some("é"), "hologram"));
    assert_eq!(prompt.tool_choice.unwrap().choice, Choice::Other);
}

#[test]
fn a_wrong_type_is_an_error_with_its_path() {
    for (content, error) in [
        ("7", "content: a string or a list"),
        ("null", "content: Field required"),
        ("[7]", "content.0: invalid type: integer `7`"),
        ("[{}]", "content.0.type: Field required"),
        (
            r#"[{"type":"x"},{"type":"text","text":["a"]}]"#,
            "content.1.text: invalid type: sequence, expected a string",
        ),
        (
            r#"[{"type":"tool_use","id":"a","name":"b","caller":{"type":1}}]"#,
            "content.0.caller.type: invalid type",
        ),
        (
            r#"[{"type":"tool_result","tool_use_id":"a","is_error":"true"}]"#,
            "content.0.is_error: invalid type",
        ),
        (
            r#"[{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":1}]}]"#,
            "content.0.content.0.text: invalid type",
        ),
    ] {
        let found = message(content).unwrap_err().to_string();
        assert!(
            found.starts_with(error) && !found.contains("column"),
            "{found}"
        );
    }
    let tool = Tool::new(object(r#"{"name":"a","defer_loading":"yes"}"#));
    assert!(tool.unwrap_err().to_string().starts_with("defer_loading: "));
}

#[test]
fn null_counts_as_absent() {
    let json = r#"{"type":"tool_use","id":"a","name":"b","caller":null,"input":{}}"#;
    let block = Block::new(object(json)).unwrap();
    assert_eq!(block.as_call().unwrap().script, None);
    let normal = r#"{"type":"tool_use","id":"a","input":{},"name":"b"}"#;
    assert_eq!(to_text(&block.normalized(&[])), normal);
}

#[test]
fn half_a_surrogate_pair_is_read_as_one_replacement_and_written_as_it_came() {
    let read = message(r#""a\ud83d b \ud83d\ude00 \ude00""#).unwrap();
    assert_eq!(read.content[0].as_text(), Some("a\u{fffd} b 😀 \u{fffd}"));
    assert!(to_text(&read.content).contains(r"a\ud83d b"));
}

#[test]
fn results_inside_results_are_not_followed() {
    let open = r#"[{"type":"tool_result","tool_use_id":"a","content":"#;
    let nested = format!("{}[]{}", open.repeat(20_000), "}]".repeat(20_000));
    let read = message(&nested).unwrap();
    let Kind::ToolResult(result) = &*read.content[0] else {
        panic!("the outer block is a result");
    };
    assert!(matches!(*result.content[0], Kind::Other(_)));
}

#[test]
fn a_result_of_an_unknown_server_tool_is_known_for_a_result() {
    let block = Block::new(object(r#"{"type":"x_result","tool_use_id":"a"}"#)).unwrap();
    assert!(matches!(&*block, Kind::ServerResult { call_id, .. } if call_id == "a"));
}

#[test]
fn a_stored_block_is_never_refused() {
    let json = r#"{"type":"tool_use","id":7}"#;
    assert!(Block::new(object(json)).is_err());
    let stored: Block = serde_json::from_str(json).unwrap();
    assert_eq!(to_text(&stored), json);
}

#[test]
fn an_unknown_event_is_kept_unless_its_type_would_break_a_stream() {
    let event = Event::new(object(r#"{"type":"weather","sky":"blue"}"#)).unwrap();
    assert!(matches!(event, Event::Other(fields) if fields.has("sky")));
    assert!(Event::new(object(r#"{"type":"a\ndata: b"}"#)).is_err());
}
