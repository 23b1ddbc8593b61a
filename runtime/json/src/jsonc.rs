//! JSON as people save it.

use jsonc_parser::{Scanner, ScannerOptions, tokens::Token};

/// `text` with spaces in place of its comments, trailing commas, byte order mark and Markdown
/// fence. Nothing moves, so a parser's errors have the lines and columns of the original.
pub fn from_jsonc(text: &str) -> String {
    let text = without_fence(text.trim_start_matches('\u{feff}'));
    let mut json = String::with_capacity(text.len());
    let mut scanner = Scanner::new(&text, &ScannerOptions::default());
    let mut last_comma = None;
    loop {
        let token = match scanner.scan() {
            Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => continue,
            Ok(Some(token)) => token,
            Ok(None) => return json,
            // The caller's parser finds the same fault.
            Err(_) => {
                let start = scanner.token_start();
                return json.clone() + &blank(&text[json.len()..start]) + &text[start..];
            }
        };
        if let (Token::CloseBrace | Token::CloseBracket, Some(comma)) = (&token, last_comma) {
            json.replace_range(comma..=comma, " ");
        }
        json += &blank(&text[json.len()..scanner.token_start()]);
        last_comma = (token == Token::Comma).then_some(json.len());
        json += &text[scanner.token_start()..scanner.token_end()];
    }
}

fn without_fence(text: &str) -> String {
    let is_fenced = text.trim_start().starts_with("```");
    let line = |line: &str| match is_fenced && line.trim_start().starts_with("```") {
        true => blank(line),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(line).collect()
}

/// As many bytes and lines as `text`.
fn blank(text: &str) -> String {
    text.bytes()
        .map(|byte| if byte == b'\n' { '\n' } else { ' ' })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::from_jsonc;

    #[test]
    fn only_what_is_not_json_becomes_space() {
        for (given, expected) in [
            ("[1.10, \"a//b,]\"]", "[1.10, \"a//b,]\"]"),
            ("\u{feff}// é\n[1, /* a */\n]", "     \n[1         \n]"),
            ("```json\n{\"a\": [],}\n```\n", "       \n{\"a\": [] }"),
            ("[\u{a0}1]", "[  1]"),
            ("/**/ [\"open", "     [\"open"),
        ] {
            assert_eq!(from_jsonc(given), expected);
        }
    }
}
