use serde_json::{Value, json};

use crate::{Fused, Query, Ranker, RankerError, SearchError, SearchIndex, Tool, ToolList};

fn index_of(tools: &[(&str, &str, Value)]) -> SearchIndex {
    let tools = tools.iter().map(|(name, description, properties)| {
        Tool::new(
            name,
            description,
            &json!({"type": "object", "properties": properties}),
        )
        .unwrap()
    });
    SearchIndex::new(&ToolList::new(tools).unwrap())
}

fn index(tools: &[(&str, &str)]) -> SearchIndex {
    index_of(
        &tools
            .iter()
            .map(|&(name, text)| (name, text, json!({})))
            .collect::<Vec<_>>(),
    )
}

fn names(tools: Result<Vec<&Tool>, SearchError>) -> Vec<&str> {
    tools.unwrap().into_iter().map(Tool::name).collect()
}

#[track_caller]
fn check(index: &SearchIndex, query: &str, expected: &[&str]) {
    assert_eq!(names(index.search(query, 5)), expected, "{query}");
}

#[test]
fn a_named_tool_comes_first() {
    let index = index(&[
        (
            "get_issue_comments",
            "Get issue comments: get an issue, then get the issue's thread",
        ),
        ("getIssue", "Old"),
        ("get_issue", "One ticket"),
        ("crm__who", "Identity"),
    ]);
    for query in [
        "get_issue",
        " get_issue\n",
        "use `get_issue` for comments.",
        "调用get_issue工具",
    ] {
        assert_eq!(names(index.search(query, 1)), ["get_issue"], "{query}");
    }
    assert_eq!(
        names(index.search("Get Issue", 2)),
        ["getIssue", "get_issue"]
    );
    check(&index, "who", &["crm__who"]);
    check(&index, "who is there", &[]);
    assert_eq!(
        names(index.search_regex("get_issue", 5)),
        ["get_issue", "get_issue_comments"]
    );
}

#[test]
fn words_match_across_spellings() {
    let index = index(&[
        ("listHTTPRoutes", ""),
        ("shorten", "Shortens URLs"),
        ("star", "Stars on GitHub"),
        ("menu", "Le café du jour"),
        ("rmdir", "Remove a directory"),
        ("translatewiki", ""),
    ]);
    check(&index, "http routing", &["listHTTPRoutes"]);
    check(&index, "url", &["shorten"]);
    check(&index, "github", &["star"]);
    check(&index, "ＣＡＦＥ\u{301}", &["menu"]);
    check(&index, "delete folders", &["rmdir"]);
    check(&index, "translation", &["translatewiki"]);
}

#[test]
fn a_word_beats_its_synonym_and_a_name_beats_a_description() {
    let index = index(&[
        ("a", "erase rows"),
        ("b", "delete rows"),
        ("delete_rows", ""),
    ]);
    check(&index, "delete", &["delete_rows", "b", "a"]);
}

#[test]
fn particles_tell_names_apart() {
    let index = index(&[("volume_up", ""), ("volume_down", "")]);
    check(
        &index,
        "turn the volume down",
        &["volume_down", "volume_up"],
    );
    check(&index, "down", &[]);
}

#[test]
fn parameters_match_at_any_depth() {
    let address = json!({"properties": {"postcode": {"description": "Where the courier goes"}}});
    let index = index_of(&[
        (
            "ship",
            "",
            json!({"to": {"items": {"anyOf": [{"type": "null"}, address]}}}),
        ),
        (
            "pay",
            "",
            json!({"description": {"enum": ["cash", "cheque", 3]}}),
        ),
    ]);
    check(&index, "postcode", &["ship"]);
    check(&index, "courier", &["ship"]);
    check(&index, "cheque", &["pay"]);
    check(&index, "null items", &[]);
    check(&index, "postcodelookup", &[]);
    assert_eq!(names(index.search_regex("^POSTCODE$", 5)), ["ship"]);
}

#[test]
fn chinese_japanese_and_korean_match() {
    let index = index(&[
        ("zh_weather", "查询城市的天气预报"),
        ("zh_train", "购买火车票"),
        ("ja_mail", "メールを送信します"),
        ("ja_book", "本を予約します"),
        ("ko_weather", "날씨를 알려줍니다"),
    ]);
    check(&index, "北京明天天气怎么样", &["zh_weather"]);
    check(&index, "票", &["zh_train"]);
    check(&index, "田中さんにﾒｰﾙをお願いします", &["ja_mail"]);
    check(&index, "本がほしい", &["ja_book"]);
    check(&index, "서울 날씨", &["ko_weather"]);
    check(&index, "音楽を再生します", &[]);
}

#[test]
fn nothing_relevant_is_nothing() {
    let index = index(&[(
        "find_files",
        "Helps you to find all of the files, 10 at a time",
    )]);
    for query in [
        "",
        "?!",
        "zzqx",
        "all of the",
        "help me find 10 sourdough recipes",
    ] {
        check(&index, query, &[]);
    }
    check(&index, "find", &["find_files"]);
    check(&index_of(&[]), "files", &[]);
}

#[test]
fn each_part_of_a_request_gets_a_tool() {
    let index = index(&[
        ("a", "hotel"),
        ("b", "hotel"),
        ("c", "flight"),
        ("d", "flight"),
    ]);
    check(&index, "hotel and flight", &["a", "c", "b", "d"]);
}

#[test]
fn a_larger_limit_only_adds_hits() {
    let tools: Vec<_> = (0..80)
        .map(|n| (format!("t{n}"), ["red", "blue red", "blue"][n % 3]))
        .collect();
    let index = index(
        &tools
            .iter()
            .map(|(name, text)| (name.as_str(), *text))
            .collect::<Vec<_>>(),
    );
    let all = names(index.search("red blue", usize::MAX));
    assert_eq!(all.len(), 80);
    for limit in [0, 1, 5, 32, 50] {
        assert_eq!(names(index.search("red blue", limit)), all[..limit]);
    }
}

#[test]
fn patterns_rank_by_where_they_match() {
    let index = index_of(&[
        ("order", "", json!({"stock_id": {}})),
        ("count", "Units in Stock", json!({})),
        ("restock", "", json!({})),
        ("shop__stock", "", json!({})),
        ("other", "", json!({})),
    ]);
    let found = names(index.search_regex("stock|inventory", 9));
    assert_eq!(found, ["shop__stock", "restock", "count", "order"]);
    assert_eq!(names(index.search_regex("^stock$", 9)), ["shop__stock"]);
}

#[test]
fn bad_searches_say_why() {
    let index = index(&[("a", &"a".repeat(5000))]);
    let error = |pattern: &str| index.search_regex(pattern, 5).unwrap_err().to_string();
    assert_eq!(
        error("["),
        "invalid regular expression: unclosed character class"
    );
    assert!(error("(?=a)").contains("look-around"));
    assert_eq!(
        error(&"é".repeat(201)),
        "the pattern has 201 characters, and the limit is 200"
    );
    assert!(error(r"(\w{99}){99}").contains("too costly"));
    assert!(names(index.search_regex("(a+)+b", 5)).is_empty());
    assert!(matches!(
        index.search(&"a ".repeat(10_001), 5),
        Err(SearchError::TooLong { .. })
    ));
}

#[test]
fn a_ranker_replaces_bm25_or_joins_it() {
    let index = index(&[("a", "refund refund"), ("b", "refund"), ("c", "money back")]);
    let ranker = |_: &str, _: &[Tool]| Ok(["c", "gone", "c", "b"].map(String::from).to_vec());
    assert_eq!(names(index.search_with(&ranker, "refund", 5)), ["c", "b"]);
    assert_eq!(names(index.search_with(&ranker, "a", 5)), ["a", "c", "b"]);
    assert_eq!(
        names(index.search_with(&Fused::new(ranker), "refund", 5)),
        ["b", "a", "c"]
    );

    let broken = |_: &str, _: &[Tool]| Err(RankerError::from("no model"));
    let error = index.search_with(&broken, "refund", 5).unwrap_err();
    assert_eq!(error.to_string(), "the ranker failed: no model");
}

#[test]
fn tools_that_code_cannot_call_do_not_count_towards_the_limit() {
    let tools = (0..205).map(|index| {
        let tool = Tool::new(&format!("weather_{index}"), "", &serde_json::json!({})).unwrap();
        tool.with_callers(true, index >= 200)
    });
    let index = SearchIndex::new(&ToolList::new(tools).unwrap());
    let in_order = |_: &str, tools: &[Tool]| -> Result<Vec<String>, RankerError> {
        Ok(tools.iter().map(|tool| tool.name().to_owned()).collect())
    };
    let fused = Fused::new(in_order);
    let rankers: [Option<&dyn Ranker>; 3] = [None, Some(&in_order), Some(&fused)];
    for (ranker, is_regex) in rankers
        .map(|ranker| (ranker, false))
        .into_iter()
        .chain([(None, true)])
    {
        let query = Query::new("weather", 3)
            .regex(is_regex)
            .callable_from_code();
        let found = index
            .find(&query, ranker)
            .unwrap()
            .into_iter()
            .map(Tool::name);
        assert_eq!(
            Vec::from_iter(found),
            ["weather_200", "weather_201", "weather_202"]
        );
    }
}
