//! Tests through the public API.

mod allocations;
mod binding;
mod naming;
mod proportion;
mod rendering;
mod slips;

use serde_json::value::RawValue;
use toolcell_catalog::{Tool, ToolList};

use crate::{Arguments, Convention, Stub, Stubs};

fn sample() -> Stubs {
    Stubs::new(&ToolList::from_json(include_str!("tools.json")).unwrap())
}

/// One tool, `f`, with this input schema.
fn stubs(schema: &str) -> Stubs {
    let schema: &RawValue = serde_json::from_str(schema).unwrap();
    Stubs::new(&ToolList::new([Tool::new("f", "", schema).unwrap()]).unwrap())
}

/// The input that a call gives, which its binding must give again, or the whole message.
fn call(stub: &Stub, arguments: &str, convention: Convention) -> Result<String, String> {
    let arguments = Arguments::parse(arguments)?;
    let (binding, input) = stub.bind(&arguments, convention)?;
    assert_eq!(binding.apply(&arguments).unwrap().get(), input.get());
    Ok(input.get().to_owned())
}
