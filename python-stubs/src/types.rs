//! The Python types of a tool's input and result.

use indexmap::IndexSet;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Any,
    None,
    /// `str`, `int`, `float` or `bool`.
    Scalar(&'static str),
    /// One value, as Python source.
    Literal(String),
    List(Box<Type>),
    Tuple(Vec<Type>),
    /// An object with any keys.
    Dict(Box<Type>),
    /// Never nested, and never holds `Any`.
    Union(Vec<Type>),
    /// A position among the tool's definitions.
    Named(usize),
}

impl Type {
    pub(crate) fn union(alternatives: impl IntoIterator<Item = Type>) -> Type {
        let mut alternatives = Vec::from_iter(alternatives);
        // Hashing a lone type would read all of it again at each level.
        if alternatives.len() == 1 {
            return alternatives.remove(0);
        }
        let mut flat = IndexSet::new();
        for alternative in alternatives {
            match alternative {
                Type::Union(inner) => flat.extend(inner),
                other => flat.extend([other]),
            }
        }
        match flat.len() {
            _ if flat.contains(&Type::Any) => Type::Any,
            0 | 1 => flat.pop().unwrap_or(Type::Any),
            _ => Type::Union(flat.into_iter().collect()),
        }
    }

    /// A union's members, or else the type itself.
    pub(crate) fn alternatives(&self) -> &[Type] {
        match self {
            Type::Union(alternatives) => alternatives,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        size_of::<Type>()
            + match self {
                Type::Literal(source) => 16 + source.len(),
                Type::List(inner) | Type::Dict(inner) => inner.memory_bytes(),
                Type::Tuple(inner) | Type::Union(inner) => {
                    inner.iter().map(Type::memory_bytes).sum()
                }
                _ => 0,
            }
    }
}

/// Makes a test of whether `test` holds for one of a type's alternatives, also behind aliases. Each
/// alias is read once, however many types lead to it.
pub(crate) fn may_be(
    definitions: &[Definition],
    test: impl Fn(&Type) -> bool,
) -> impl Fn(&Type) -> bool {
    let (mut users, mut pending) = (vec![Vec::new(); definitions.len()], Vec::new());
    for (id, definition) in definitions.iter().enumerate() {
        for alternative in definition.aliased() {
            match alternative {
                _ if test(alternative) => pending.push(id),
                Type::Named(used) => users[*used].push(id),
                _ => {}
            }
        }
    }
    let mut passes = vec![false; definitions.len()];
    while let Some(id) = pending.pop() {
        passes[id] = true;
        pending.append(&mut users[id]);
    }
    move |annotation| {
        let mut alternatives = annotation.alternatives().iter();
        alternatives.any(|one| test(one) || matches!(one, Type::Named(id) if passes[*id]))
    }
}

/// A type that needs a name: an object with known keys, or the target of a reference.
pub(crate) struct Definition {
    /// Its preferred name, which gets a number if the module already has it.
    pub(crate) name: String,
    pub(crate) doc: String,
    pub(crate) body: Body,
}

impl Definition {
    /// The alternatives that it stands for; none unless it is an alias.
    pub(crate) fn aliased(&self) -> &[Type] {
        match &self.body {
            Body::Alias(target) => target.alternatives(),
            Body::Record(_) => &[],
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let body = match &self.body {
            Body::Alias(target) => target.memory_bytes(),
            Body::Record(fields) => fields.iter().map(Field::memory_bytes).sum(),
        };
        2 * size_of::<Self>() + self.name.len() + self.doc.len() + body
    }
}

pub(crate) enum Body {
    Alias(Type),
    Record(Vec<Field>),
}

/// A key of an object, or a parameter.
pub(crate) struct Field {
    pub(crate) key: String,
    pub(crate) annotation: Type,
    pub(crate) required: bool,
    /// As Python source.
    pub(crate) default: Option<String>,
    /// Its descriptions, and the constraints that its type cannot state.
    pub(crate) doc: String,
}

impl Field {
    pub(crate) fn memory_bytes(&self) -> usize {
        let text = self.key.len() + self.doc.len() + self.default.as_ref().map_or(0, String::len);
        size_of::<Self>() + text + self.annotation.memory_bytes()
    }

    /// The field's text, for places that cannot show its default as code.
    pub(crate) fn doc_with_default(&self) -> String {
        match self.default.as_deref() {
            None | Some("None") => self.doc.clone(),
            Some(default) if self.doc.is_empty() => format!("default {default}"),
            Some(default) => format!("{} (default {default})", self.doc),
        }
    }
}
