//! An object together with what was read from it.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use toolcell_json::Object;

use super::read::{Invalid, Read};

/// The part of an object that the gateway acts on.
pub(crate) trait FromFields: Sized {
    fn from_fields(fields: &Object) -> Result<Self, Invalid>;
}

/// Dereferences to `T`, and is written as the whole object. Clones are cheap.
#[derive(Debug)]
pub(crate) struct Typed<T>(Arc<(T, Object)>);

impl<T: FromFields> Typed<T> {
    pub(crate) fn new(fields: Object) -> Result<Self, Invalid> {
        Ok(Self::from_parts(T::from_fields(&fields)?, fields))
    }

    /// For an object that the gateway wrote.
    pub(crate) fn ours(fields: Object) -> Self {
        Self::new(fields).expect("the gateway writes valid objects")
    }

    /// A copy with changed fields. The change must keep it valid.
    pub(crate) fn edit(&self, change: impl FnOnce(Object) -> Object) -> Self {
        Self::ours(change(self.fields().clone()))
    }
}

impl<T> Typed<T> {
    pub(super) fn from_parts(known: T, fields: Object) -> Self {
        Self(Arc::new((known, fields)))
    }

    pub(crate) fn fields(&self) -> &Object {
        &self.0.1
    }
}

impl<T> Clone for Typed<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Typed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T> Serialize for Typed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

impl<T: FromFields> Read for Typed<T> {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        Self::new(Object::read(json)?)
    }
}
