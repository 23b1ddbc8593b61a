//! Finds fault with a call by its arguments' names and number, before their values are known.

use serde_json::value::RawValue;
use toolcell_json::{Tree, to_text};

use crate::{
    Arguments, Convention, Stub,
    arguments::Entry,
    bind::{misspelt_key, slots},
};

impl Stub {
    /// The message for the script if no values could make this call fit.
    ///
    /// `outline` holds stand-ins. A positional one is an object for a dict with just those keys,
    /// `null` for what may be any dict, and anything else for what is no dict.
    #[doc(hidden)]
    pub fn misfit(&self, outline: &Arguments<'_>, convention: Convention) -> Option<String> {
        let (positional, keywords) = (&outline.positional[..], &outline.keywords[..]);
        let fault = match outline.lone_dict().ok()? {
            Some(entries) => {
                let fault = self.fault(&[], Some(&entries), keywords)?;
                let may_be_first = !(keywords.is_empty() && convention == Convention::Hosted)
                    && self.fault(positional, None, keywords).is_none()
                    && self.first_may_be_object();
                (!may_be_first).then(|| fault + &misspelt_key(self.interface(), &entries))
            }
            None if matches!(positional, [lone] if lone.get() == "null") => {
                slots(self.interface(), &[], None, keywords).err()
            }
            None => self.fault(positional, None, keywords),
        }?;
        Some(self.explain(&fault, convention))
    }

    fn fault(
        &self,
        positional: &[&RawValue],
        dict: Option<&[Entry<'_>]>,
        keywords: &[Entry<'_>],
    ) -> Option<String> {
        let interface = self.interface();
        let slots = match slots(interface, positional, dict, keywords) {
            Ok(slots) => slots,
            Err(fault) => return Some(fault),
        };
        let fields = interface.parameters.iter().map(|one| &one.field);
        let missing = fields
            .take_while(|field| field.required)
            .find(|field| !slots.iter().any(|(key, ..)| *key == field.key));
        let unknown = slots.iter().find(|(_, parameter, _)| parameter.is_none());
        let fault = match (missing, unknown) {
            (Some(field), _) => format!("have the required field {}", to_text(&field.key)),
            (_, Some((key, ..))) if self.refuses_other_keys() => {
                format!(
                    "not have the unknown field {}",
                    to_text(&format!("{key:.100}"))
                )
            }
            _ => return None,
        };
        (self.tool().is_fully_enforced()).then(|| format!("the input must {fault}"))
    }

    fn refuses_other_keys(&self) -> bool {
        let schema = self.tool().input_tree();
        matches!(schema.get("additionalProperties"), Some(Tree::Bool(false)))
            && schema.get("patternProperties").is_none()
    }

    fn first_may_be_object(&self) -> bool {
        let schema = self.tool().input_tree();
        self.interface().parameters.first().is_some_and(|first| {
            let own = (schema.get("properties")).and_then(|all| all.get(&first.field.key));
            let stated = own.and_then(|own| own.text("type"));
            stated.is_none_or(|name| name == "object") || !self.tool().is_fully_enforced()
        })
    }
}
