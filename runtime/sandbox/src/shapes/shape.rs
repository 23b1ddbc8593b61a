//! The union of the types that some JSON values had, read from their text in bounded memory.

use std::fmt;

use toolcell_json::{Object, object, split_tokens, to_text};

const DEEPEST: usize = 8;
const MOST_FIELDS: usize = 100;
const LONGEST_KEY: usize = 64;
/// Past this many, only the two outermost levels get more.
const MOST_PARTS: usize = 2000;
/// Past this many, a list's first items stand for the rest.
const VALUES_READ: usize = 100_000;
const FIRST_ITEMS: usize = 4;

/// Each kind's name in Python and in JSON Schema. Its position is its bit.
const KINDS: [(&str, &str); 7] = [
    ("{...}", "object"),
    ("[...]", "array"),
    ("str", "string"),
    ("int", "integer"),
    ("float", "number"),
    ("bool", "boolean"),
    ("None", "null"),
];
pub(super) const OBJECT: u8 = 1;
const LIST: u8 = 1 << 1;
const STRING: u8 = 1 << 2;
pub(super) const INTEGER: u8 = 1 << 3;
const FLOAT: u8 = 1 << 4;
const BOOLEAN: u8 = 1 << 5;
const NULL: u8 = 1 << 6;

#[derive(Clone, Default)]
pub(super) struct Shape {
    kinds: u8,
    /// How many values it was made from, and how many of them were objects.
    pub count: u64,
    pub objects: u64,
    pub fields: Vec<(String, Shape)>,
    /// The values whose keys are data, or too many.
    pub others: Option<Box<Shape>>,
    pub items: Option<Box<Shape>>,
    /// Whether its contents were left out.
    is_cut: bool,
}

/// Counts the work of reading one shape.
#[derive(Default)]
pub(super) struct Reader {
    values: usize,
    parts: usize,
}

impl Reader {
    /// `json` is valid, unless a checkpoint was forged. Then the shape means nothing.
    pub(super) fn add(&mut self, shape: &mut Shape, json: &str) {
        let mut tokens = split_tokens(json).filter(|token| !matches!(*token, "," | ":"));
        if let Some(first) = tokens.next() {
            self.value(shape, first, &mut tokens, 0);
        }
    }

    fn value<'a>(
        &mut self,
        shape: &mut Shape,
        first: &str,
        rest: &mut impl Iterator<Item = &'a str>,
        depth: usize,
    ) {
        let kind = match first.as_bytes()[0] {
            b'{' => OBJECT,
            b'[' => LIST,
            b'"' => STRING,
            b't' | b'f' => BOOLEAN,
            b'n' => NULL,
            _ if first.contains(['.', 'e', 'E']) => FLOAT,
            _ => INTEGER,
        };
        shape.kinds |= kind;
        shape.count += 1;
        shape.objects += u64::from(kind == OBJECT);
        self.values += 1;
        self.parts += usize::from(shape.count == 1);
        if kind > LIST {
            return;
        }
        let is_full = depth > 1 && self.parts > MOST_PARTS;
        let is_new = shape.fields.is_empty() && shape.others.is_none() && shape.items.is_none();
        if depth == DEEPEST || is_full && is_new {
            shape.is_cut = true;
            return skip(first, rest);
        }
        let mut unnamed = 0;
        while let Some(mut token) = rest.next().filter(|token| !matches!(*token, "}" | "]")) {
            if unnamed > FIRST_ITEMS && self.values > VALUES_READ {
                // Nothing follows the outermost value, so its end need not be found.
                if depth > 0 {
                    skip(token, rest);
                    skip(first, rest);
                }
                return;
            }
            let mut position = None;
            if kind == OBJECT {
                position = Self::field(shape, token, is_full);
                token = rest.next().unwrap_or("null");
            }
            unnamed += usize::from(position.is_none());
            let inner: &mut Shape = match position {
                Some(position) => &mut shape.fields[position].1,
                None if kind == OBJECT => shape.others.get_or_insert_default(),
                None => shape.items.get_or_insert_default(),
            };
            self.value(inner, token, rest, depth + 1);
        }
    }

    /// The position of the field with this key, if it has one or there is room.
    fn field(shape: &mut Shape, token: &str, is_full: bool) -> Option<usize> {
        let plain = token.strip_prefix('"')?.strip_suffix('"')?;
        let decoded = plain.contains('\\').then(|| serde_json::from_str(token));
        let decoded: Option<String> = decoded.transpose().ok()?;
        let key = decoded.as_deref().unwrap_or(plain);
        let known = shape.fields.iter().position(|(name, _)| name == key);
        if known.is_some() || is_full || shape.fields.len() == MOST_FIELDS {
            return known;
        }
        (key.len() <= LONGEST_KEY).then(|| {
            shape.fields.push((key.to_owned(), Shape::default()));
            shape.fields.len() - 1
        })
    }
}

/// Passes over what is left of the value that begins with `first`.
fn skip<'a>(first: &str, rest: &mut impl Iterator<Item = &'a str>) {
    let change = |token: &str| match token {
        "{" | "[" => 1,
        "}" | "]" => -1,
        _ => 0,
    };
    let mut open: isize = change(first);
    while open > 0
        && let Some(token) = rest.next()
    {
        open += change(token);
    }
}

impl Shape {
    /// Its kinds, with `null` left out and all numbers as one.
    pub(super) fn family(&self) -> u8 {
        let number = if self.kinds & FLOAT == 0 { 0 } else { INTEGER };
        (self.kinds & !(NULL | FLOAT)) | number
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.kinds |= other.kinds;
        self.count += other.count;
        self.objects += other.objects;
        self.is_cut |= other.is_cut;
        for (key, shape) in other.fields {
            match self.fields.iter().position(|(name, _)| *name == key) {
                Some(position) => self.fields[position].1.merge(shape),
                None if self.fields.len() < MOST_FIELDS => self.fields.push((key, shape)),
                None => self.others.get_or_insert_default().merge(shape),
            }
        }
        let pairs = [
            (&mut self.others, other.others),
            (&mut self.items, other.items),
        ];
        for (own, theirs) in pairs {
            if let Some(theirs) = theirs {
                own.get_or_insert_default().merge(*theirs);
            }
        }
    }

    /// Leaves out the innermost levels until it fits, or only the outermost is left.
    pub(super) fn cut_until(&mut self, fits: impl Fn(&Self) -> bool) {
        for depth in (1..DEEPEST).rev() {
            if fits(self) {
                return;
            }
            self.cut(depth);
        }
    }

    fn cut(&mut self, depth: usize) {
        if depth == 0 {
            (self.fields, self.others, self.items) = (Vec::new(), None, None);
            self.is_cut = true;
            return;
        }
        let unnamed = self.others.iter_mut().chain(&mut self.items);
        let named = self.fields.iter_mut().map(|(_, shape)| shape);
        for shape in named.chain(unnamed.map(|shape| &mut **shape)) {
            shape.cut(depth - 1);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let unnamed = self.others.iter().chain(&self.items).map(|it| it.bytes());
        let named = self.fields.iter().map(|(key, it)| key.len() + it.bytes());
        size_of::<(String, Self)>() + named.chain(unnamed).sum::<usize>()
    }

    fn each_kind(&self) -> impl Iterator<Item = (u8, (&str, &str))> {
        let bits = (0..KINDS.len()).map(|position| 1u8 << position);
        bits.zip(KINDS).filter(|(bit, _)| self.kinds & bit != 0)
    }

    pub(super) fn schema(&self) -> Object {
        let types: Vec<&str> = self.each_kind().map(|(_, (_, name))| name).collect();
        let mut schema = match types[..] {
            [only] => object! {"type": only},
            _ => object! {"type": types},
        };
        if !self.fields.is_empty() {
            let (mut properties, mut required) = (Object::default(), Vec::new());
            for (key, shape) in &self.fields {
                properties = properties.with(key, &shape.schema());
                required.extend((shape.count >= self.objects).then_some(key));
            }
            schema = (schema.with("properties", &properties)).with("required", &required);
        }
        for (keyword, shape) in [
            ("additionalProperties", &self.others),
            ("items", &self.items),
        ] {
            schema.set_some(keyword, shape.as_ref().map(|shape| shape.schema()));
        }
        schema
    }
}

/// As in `{"rows": [{"id": int, "note"?: str | None}], "by_user": {<key>: float}}`.
impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |(key, shape): &(String, Shape)| {
            let mark = if shape.count < self.objects { "?" } else { "" };
            format!("{}{mark}: {shape}", to_text(key))
        };
        let kinds = self.each_kind().map(|(kind, (name, _))| match kind {
            OBJECT if !self.is_cut => {
                let others = self.others.iter().map(|shape| format!("<key>: {shape}"));
                let entries: Vec<_> = self.fields.iter().map(field).chain(others).collect();
                format!("{{{}}}", entries.join(", "))
            }
            LIST if !self.is_cut => {
                let items = self.items.as_ref().map(ToString::to_string);
                format!("[{}]", items.unwrap_or_default())
            }
            _ => name.to_owned(),
        });
        formatter.write_str(&kinds.collect::<Vec<_>>().join(" | "))
    }
}
