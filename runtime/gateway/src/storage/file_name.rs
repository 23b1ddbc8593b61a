//! A file's name and media type.

use crate::ApiError;

const MAX_CHARACTERS: usize = 255;
const UNKNOWN_TYPE: &str = "application/octet-stream";
/// For a file without a name. A type has many extensions, and these are the usual ones.
const EXTENSIONS: [&str; 15] = [
    "txt", "csv", "json", "md", "html", "xml", "pdf", "png", "jpg", "gif", "webp", "zip", "xlsx",
    "docx", "pptx",
];

/// A name that is one component of a path, and a type that is safe in a header.
pub(crate) struct Label {
    pub(super) filename: String,
    pub(super) mime_type: String,
}

impl Label {
    /// From the headers of an upload.
    pub(crate) fn given(path: &str, content_type: Option<&str>) -> Result<Self, ApiError> {
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        if name.chars().count() > MAX_CHARACTERS || name.contains(is_forbidden) || is_dots(name) {
            return Err(ApiError::invalid(format!(
                r#"file: a name has at most {MAX_CHARACTERS} characters, is not `.` or `..`, and has no control character and none of < > : " | ? *"#
            )));
        }
        // Clients send the unknown type for any file that they were given no type for.
        let given = content_type.and_then(|text| text.parse::<mime_guess::Mime>().ok());
        let given = given.map(|given| given.essence_str().to_ascii_lowercase());
        let given = given.filter(|given| given != UNKNOWN_TYPE && given.len() <= MAX_CHARACTERS);
        let mime_type = given.unwrap_or_else(|| type_of(name).into());
        let filename = if name.is_empty() {
            unnamed(&mime_type)
        } else {
            name.into()
        };
        Ok(Self {
            filename,
            mime_type,
        })
    }

    /// For a file that a script made, whose name cannot be refused.
    pub(super) fn mended(name: &str) -> Self {
        let mended = name.chars().take(MAX_CHARACTERS);
        let mended = mended.map(|c| if is_forbidden(c) { '_' } else { c });
        let filename = if name.is_empty() || is_dots(name) {
            unnamed(UNKNOWN_TYPE)
        } else {
            mended.collect()
        };
        Self {
            filename,
            mime_type: type_of(name).into(),
        }
    }
}

fn is_forbidden(c: char) -> bool {
    c.is_control() || r#"<>:"|?*\/"#.contains(c)
}

fn is_dots(name: &str) -> bool {
    matches!(name, "." | "..")
}

fn type_of(name: &str) -> &'static str {
    mime_guess::from_path(name)
        .first_raw()
        .unwrap_or(UNKNOWN_TYPE)
}

fn unnamed(mime_type: &str) -> String {
    let mut names = EXTENSIONS
        .iter()
        .map(|extension| format!("unnamed.{extension}"));
    let fitting = names.find(|name| type_of(name) == mime_type);
    fitting.unwrap_or_else(|| "unnamed".into())
}
