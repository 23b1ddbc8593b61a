//! Writes plain Python data as JSON, as pydantic would but faster. Anything else is an error.

use pyo3::{
    prelude::*,
    types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString},
};
use serde::{
    Serialize, Serializer,
    ser::{Error, SerializeMap},
};

const DEEPEST: u8 = 100;

pub(crate) struct Plain<'py> {
    value: Bound<'py, PyAny>,
    depth: u8,
}

impl<'py> Plain<'py> {
    pub(crate) fn new(value: Bound<'py, PyAny>) -> Self {
        Self { value, depth: 0 }
    }
}

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let (value, depth) = (&self.value, self.depth + 1);
        let refuse = || S::Error::custom("not plain data");
        if let Ok(text) = value.cast_exact::<PyString>() {
            json.serialize_str(text.to_str().map_err(|_| refuse())?)
        } else if value.is_exact_instance_of::<PyInt>() {
            json.serialize_i64(value.extract().map_err(|_| refuse())?)
        } else if depth > DEEPEST {
            Err(refuse())
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            let mut members = json.serialize_map(None)?;
            for (key, value) in dict {
                let key = key.cast_exact::<PyString>().map_err(|_| refuse())?;
                let key = key.to_str().map_err(|_| refuse())?;
                members.serialize_entry(key, &Plain { value, depth })?;
            }
            members.end()
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            json.collect_seq(list.iter().map(|value| Plain { value, depth }))
        } else if let Ok(number) = value.cast_exact::<PyFloat>()
            && toolcell_json::has_no_exponent(number.value())
        {
            json.serialize_f64(number.value())
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            json.serialize_bool(flag.is_true())
        } else if value.is_none() {
            json.serialize_none()
        } else {
            Err(refuse())
        }
    }
}
