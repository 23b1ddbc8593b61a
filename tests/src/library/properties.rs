//! Seeded property tests.

use futures::executor::block_on;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;

pub(super) fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

/// JSON text as Python writes it, so that an unchanged value is unchanged text.
fn json_text() -> impl Strategy<Value = String> {
    let string = || {
        prop::collection::vec(any::<char>(), 0..8)
            .prop_map(|text| serde_json::to_string(&String::from_iter(text)).unwrap())
    };
    let leaf = prop_oneof![
        "null|true|false|0|-0\\.0",
        "-?[1-9][0-9]{0,19}",
        "-?[1-9][0-9]{0,400}",
        "-?[1-9][0-9]{0,6}\\.[0-9]{0,6}[1-9]",
        string()
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        let members = prop::collection::btree_map(string(), inner.clone(), 0..5)
            .prop_map(|members| {
                members
                    .into_iter()
                    .map(|(key, value)| format!("{key}:{value}"))
                    .collect::<Vec<_>>()
            })
            .prop_shuffle();
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(|items| format!("[{}]", items.join(","))),
            members.prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

/// What the script sends back when it is given `json`.
fn round_trip(session: &Session, json: &str) -> String {
    block_on(async {
        let step = session.start("await echo(x=await echo())").await.unwrap();
        let step = session
            .resume([step.calls[0].reply_json(json).unwrap()])
            .await
            .unwrap();
        let sent = echo(&step.calls[0]);
        finish(session, step).await;
        sent.text().to_owned()
    })
}

#[test]
fn any_json_value_crosses_both_ways_unchanged() {
    let session = session();
    check(300, json_text(), |json| {
        // A longer result reaches the guest by another route.
        let long = format!("[{json},{json},\"{}\"]", "-".repeat(256));
        assert_eq!(round_trip(&session, &long), long);
        assert_eq!(round_trip(&session, &json), json)
    });
    check(
        300,
        any::<f64>().prop_filter("finite", |it| it.is_finite()),
        |float| {
            assert_eq!(
                round_trip(&session, &format!("{float:e}"))
                    .parse::<f64>()
                    .unwrap()
                    .to_bits(),
                float.to_bits()
            );
        },
    );
}

#[test]
fn any_order_and_grouping_of_replies_gives_a_correct_run() {
    let runtime = runtime("[limits]\ncalls_in_flight = 5");
    let code = "async def chain(n):\n    return await echo(await echo(n) * 10) + sum(await asyncio.gather(echo(1), echo(2)))\n\
        print(await asyncio.gather(*map(chain, range(6))))";
    check(
        100,
        prop::collection::vec((any::<prop::sample::Index>(), 0..4usize), 1..30),
        |choices| {
            block_on(async {
                let session = runtime.session(&catalog());
                let mut step = session.start(code).await.unwrap();
                let mut reported = step.calls.len();
                for (index, count) in choices.iter().chain([&(choices[0].0, 1)]).cycle() {
                    if step.result.is_some() {
                        break;
                    }
                    // It wraps round, so some replies are repeated.
                    let chosen = step
                        .pending
                        .iter()
                        .cycle()
                        .skip(index.index(step.pending.len()))
                        .take(*count);
                    step = session.resume(chosen.map(echo)).await.unwrap();
                    reported += step.calls.len();
                }
                assert_eq!(
                    (&*step.result.unwrap().stdout, reported),
                    ("[3, 13, 23, 33, 43, 53]\n", 24)
                );
            });
        },
    );
}
