//! Matches a call's arguments to a tool's parameters.

use std::collections::HashSet;

use serde_json::value::RawValue;

use crate::{
    Arguments, Binding, Convention, Stub,
    arguments::Entry,
    interface::{Interface, Parameter},
    render, source,
};

type Bound = Result<(Binding, Box<RawValue>), String>;

impl Stub {
    /// Makes the tool's input from a call's arguments, and checks it against the schema.
    ///
    /// The error is the whole message for the script: the fault, the signature and an example.
    pub fn bind(
        &self,
        arguments: &Arguments<'_>,
        convention: Convention,
    ) -> Result<(Binding, Box<RawValue>), String> {
        choose_reading(self, arguments, convention).map_err(|fault| {
            let (name, signature) = (self.python_name(), self.signature(convention));
            let mut message = format!("{name}(): {fault}\nSignature: {signature}");
            if let Some(input) = self.tool().input_examples().first() {
                message += &format!("\nExample: {}", render::example(self, input, convention));
            }
            message
        })
    }
}

/// A lone dict can be read as the first argument, or as all the arguments.
fn choose_reading(stub: &Stub, arguments: &Arguments<'_>, convention: Convention) -> Bound {
    let as_first_argument = || read(stub, &arguments.positional, None, &arguments.keywords);
    let Some(entries) = arguments.lone_dict()? else {
        return as_first_argument();
    };
    let as_all_arguments = || read(stub, &[], Some(&entries), &arguments.keywords);

    let interface = stub.interface();
    let is_alone = arguments.keywords.is_empty();
    let Some(first) = interface
        .parameters
        .first()
        .filter(|_| !(is_alone && convention == Convention::Hosted))
    else {
        return as_all_arguments();
    };
    // Most schemas tolerate unknown keys, so `find({"status": "open"})` would pass as a whole
    // input, and `find(filter)` would then run with no filter at all.
    let is_meant_for_first = first.takes_objects
        && !entries.is_empty()
        && !entries
            .iter()
            .any(|(key, _)| interface.by_key(key).is_some());
    // Where both readings fail, the fault to report is that of the likelier one.
    if !is_alone || (is_meant_for_first && !interface.is_open) {
        as_first_argument().or_else(|fault| {
            as_all_arguments().map_err(|other| if is_meant_for_first { fault } else { other })
        })
    } else {
        as_all_arguments().or_else(|fault| {
            as_first_argument().map_err(|other| if is_meant_for_first { other } else { fault })
        })
    }
}

/// Binds one reading of a call. `dict` holds arguments by wire name.
fn read(
    stub: &Stub,
    positional: &[&RawValue],
    dict: Option<&[Entry<'_>]>,
    keywords: &[Entry<'_>],
) -> Bound {
    let interface = stub.interface();
    let (most, given) = (interface.parameters.len(), positional.len());
    if given > most {
        return Err(format!(
            "too many positional arguments: it takes {most}, got {given}"
        ));
    }
    let mut slots: Vec<(&str, Option<&Parameter>, &RawValue)> = Vec::new();
    slots.extend(
        interface
            .parameters
            .iter()
            .zip(positional)
            .map(|(p, value)| (&*p.field.key, Some(p), *value)),
    );
    slots.extend(
        dict.into_iter()
            .flatten()
            .map(|(key, value)| (&**key, interface.by_key(key), *value)),
    );
    for (name, value) in keywords {
        match interface.by_keyword(name) {
            Some(parameter) => slots.push((&parameter.field.key, Some(parameter), value)),
            None if interface.is_open => slots.push((name, None, value)),
            None => return Err(unknown_keyword(interface, name)),
        }
    }
    let mut seen = HashSet::new();
    if let Some((key, ..)) = slots.iter().find(|(key, ..)| !seen.insert(*key)) {
        return Err(format!(
            "got multiple values for {}, which would be a duplicate key",
            quote(key)
        ));
    }
    let keys = slots.iter().map(|(key, parameter, value)| {
        let is_left_out =
            parameter.is_some_and(|parameter| parameter.drops_none) && value.get() == "null";
        (!is_left_out).then(|| (*key).to_owned())
    });
    let binding = Binding {
        spread: dict.is_some(),
        keys: keys.collect(),
    };
    let input = binding.input(slots.iter().map(|(.., value)| *value));
    stub.validate(&input).map_err(|error| error.to_string())?;
    Ok((binding, input))
}

fn unknown_keyword(interface: &Interface, name: &str) -> String {
    let simple = |name: &str| format!("{name:.64}").to_lowercase().replace(['_', '-'], "");
    let typed = simple(name);
    let scored = interface.parameters.iter().rev().map(|parameter| {
        let known = simple(&parameter.python_name);
        let overlap = if known.contains(&typed) || typed.contains(&known) {
            0.4
        } else {
            0.0
        };
        (
            strsim::normalized_damerau_levenshtein(&typed, &known) + overlap,
            &parameter.python_name,
        )
    });
    let closest = scored
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|(score, _)| *score >= 0.4);
    let hint = closest
        .map(|(_, name)| format!("; did you mean {}?", quote(name)))
        .unwrap_or_default();
    format!("got an unexpected keyword argument {}{hint}", quote(name))
}

fn quote(name: &str) -> String {
    source::string(&format!("{name:.100}"))
}
