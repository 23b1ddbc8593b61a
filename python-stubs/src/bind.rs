//! Matches a call's arguments to a tool's parameters.

use std::collections::HashSet;

use serde_json::value::RawValue;
use toolcell_catalog::Conversions;

use crate::{
    Arguments, Binding, Convention, Stub,
    arguments::Entry,
    interface::{Interface, Parameter},
    names, render, source,
};

const MOST_KEYS_COMPARED: usize = 4;

type Bound = Result<(Binding, Box<RawValue>), String>;

/// An argument: its key in the input, its parameter if it has one, and its value.
pub(crate) type Slot<'a> = (&'a str, Option<&'a Parameter>, &'a RawValue);

#[derive(Clone, Copy, PartialEq)]
enum Values {
    AsGiven,
    Converted,
}

impl Stub {
    /// Makes the tool's input from a call's arguments, and checks it against the schema.
    ///
    /// The error is the whole message for the script: the fault, the signature and an example.
    pub fn bind(
        &self,
        arguments: &Arguments<'_>,
        convention: Convention,
    ) -> Result<(Binding, Box<RawValue>), String> {
        choose_reading(self, arguments, convention, Values::AsGiven)
            .map_err(|fault| self.explain(&fault, convention))
    }

    /// As [`Stub::bind`], but arguments that do not fit as given are tried with the conversions
    /// that lose nothing, such as `"2"` to `2`.
    #[doc(hidden)]
    pub fn bind_converting(&self, arguments: &Arguments<'_>, convention: Convention) -> Bound {
        choose_reading(self, arguments, convention, Values::AsGiven)
            .or_else(|_| choose_reading(self, arguments, convention, Values::Converted))
            .map_err(|fault| self.explain(&fault, convention))
    }

    pub(crate) fn explain(&self, fault: &str, convention: Convention) -> String {
        let (name, signature) = (self.python_name(), self.signature(convention));
        let mut message = format!("{name}(): {fault}\nSignature: {signature}");
        if let Some(input) = self.tool().input_examples().first() {
            message += &format!("\nExample: {}", render::example(self, input, convention));
        }
        message
    }
}

/// A lone dict can be read as the first argument, or as all the arguments.
fn choose_reading(
    stub: &Stub,
    arguments: &Arguments<'_>,
    convention: Convention,
    values: Values,
) -> Bound {
    let as_first_argument = || {
        read(
            stub,
            &arguments.positional,
            None,
            &arguments.keywords,
            values,
        )
    };
    let Some(entries) = arguments.lone_dict()? else {
        return as_first_argument();
    };
    let as_all_arguments = || read(stub, &[], Some(&entries), &arguments.keywords, values);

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
    values: Values,
) -> Bound {
    let slots = slots(stub.interface(), positional, dict, keywords)?;
    let keys = slots.iter().map(|(key, parameter, value)| {
        let is_left_out =
            parameter.is_some_and(|parameter| parameter.drops_none) && value.get() == "null";
        (!is_left_out).then(|| (*key).to_owned())
    });
    let mut binding = Binding {
        spread: dict.is_some(),
        keys: keys.collect(),
        conversions: Conversions::default(),
    };
    let mut input = binding.input(slots.iter().map(|(.., value)| *value));
    if values == Values::Converted {
        binding.conversions = stub.tool().conversions(&input);
        if !binding.conversions.is_empty() {
            input = (binding.conversions.apply(&input)).expect("they were found for this input");
        }
    }
    stub.validate(&input).map_err(|error| match dict {
        Some(entries) if values == Values::Converted && error.field.is_empty() => {
            error.to_string() + &misspelt_key(stub.interface(), entries)
        }
        _ => error.to_string(),
    })?;
    Ok((binding, input))
}

pub(crate) fn slots<'a>(
    interface: &'a Interface,
    positional: &[&'a RawValue],
    dict: Option<&'a [Entry<'a>]>,
    keywords: &'a [Entry<'a>],
) -> Result<Vec<Slot<'a>>, String> {
    let (most, given) = (interface.parameters.len(), positional.len());
    if given > most {
        return Err(format!(
            "too many positional arguments: it takes {most}, got {given}"
        ));
    }
    let mut slots: Vec<Slot<'a>> = Vec::new();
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
    Ok(slots)
}

fn unknown_keyword(interface: &Interface, name: &str) -> String {
    let known = interface.parameters.iter().map(|one| &*one.python_name);
    let hint = did_you_mean(name, known).unwrap_or_default();
    format!("got an unexpected keyword argument {}{hint}", quote(name))
}

/// A hint to follow a fault, if an unknown key of a dict of arguments is close to one that it lacks.
pub(crate) fn misspelt_key(interface: &Interface, entries: &[Entry<'_>]) -> String {
    let given = HashSet::<&str>::from_iter(entries.iter().map(|(key, _)| &**key));
    let keys = interface.parameters.iter().map(|one| &*one.field.key);
    let lacking = keys.filter(|key| !given.contains(key));
    let unknown = entries
        .iter()
        .filter(|(key, _)| interface.by_key(key).is_none());
    let mut hints = unknown.take(MOST_KEYS_COMPARED).filter_map(|(key, _)| {
        let hint = did_you_mean(key, lacking.clone())?;
        Some(format!("; it has no field {}{hint}", quote(key)))
    });
    hints.next().unwrap_or_default()
}

fn did_you_mean<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let (_, name) = names::closest(typed, known).filter(|(likeness, _)| *likeness >= 0.4)?;
    Some(format!("; did you mean {}?", quote(name)))
}

fn quote(name: &str) -> String {
    source::string(&format!("{name:.100}"))
}
