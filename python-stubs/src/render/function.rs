//! One tool as a Python function.

use serde_json::value::RawValue;
use toolcell_json::{DuplicateKeys, Tree};

use super::{Module, Style};
use crate::{
    Convention, Stub,
    interface::Interface,
    names::{self, Scope},
    source::{self, join},
    types::{Field, Type},
};

impl Stub {
    /// The signature on one line, such as `async def name(a: int, b: str = ...) -> Result`.
    pub fn signature(&self, convention: Convention) -> String {
        Function::new(self, convention, &mut self.module()).signature()
    }

    /// The tool as a prompt shows it, with all the types that it uses.
    pub fn definition(&self, convention: Convention) -> String {
        let mut module = self.module();
        Function::new(self, convention, &mut module).write(&mut module);
        module.into_text()
    }

    /// The tool's examples, as calls.
    pub fn examples(&self, convention: Convention) -> Vec<String> {
        let examples = self.tool().input_examples().iter();
        examples
            .map(|input| example(self, input, convention))
            .collect()
    }

    fn module(&self) -> Module<'_> {
        Module::new(Style::Prompt, [self.python_name()].into_iter())
    }
}

/// A stub's parts, with its types already written to a module.
pub(crate) struct Function {
    /// From `def` to the first parameter.
    opening: String,
    /// The code of each parameter, and its comment.
    parameters: Vec<(String, String)>,
    /// From the last parameter to the colon.
    closing: String,
    doc: String,
}

impl Function {
    pub(crate) fn new<'a>(stub: &'a Stub, convention: Convention, module: &mut Module<'a>) -> Self {
        let interface = stub.interface();
        module.begin_tool(&interface.definitions);
        let keyword = if convention == Convention::Blocking {
            "def"
        } else {
            "async def"
        };
        let mut function = Function {
            opening: format!("{keyword} {}(", stub.python_name()),
            parameters: Vec::new(),
            closing: ")".to_owned(),
            doc: String::new(),
        };
        let mut sections = vec![stub.tool().description().trim().to_owned()];
        if !sections[0].contains(&interface.input_doc) {
            sections.push(interface.input_doc.clone());
        }
        match convention {
            Convention::Hosted => function.add_one_dict(stub, module),
            _ => sections.push(function.add_keywords(interface, module)),
        }
        sections.push(function.add_result(interface, convention, module));
        sections.push(join(
            stub.examples(convention)
                .iter()
                .map(|call| format!("Example: {call}")),
            "\n",
        ));
        sections.retain(|section| !section.is_empty());
        function.doc = sections.join(if module.style == Style::Pyi {
            "\n\n"
        } else {
            "\n"
        });
        function
    }

    /// Returns the docstring's section on parameters, where they have no comments.
    fn add_keywords(&mut self, interface: &Interface, module: &mut Module<'_>) -> String {
        let mut section = String::new();
        for parameter in &interface.parameters {
            let (name, field) = (&parameter.python_name, &parameter.field);
            let code = format!("{name}: {}", module.annotation(&field.annotation));
            // Schemas often give a default of the wrong type, which a type checker would refuse.
            let default = field
                .default
                .as_deref()
                .filter(|_| module.style == Style::Prompt);
            let code = if field.required {
                code
            } else {
                format!("{code} = {}", default.unwrap_or("..."))
            };
            if module.style == Style::Prompt {
                let doc = if field.required {
                    field.doc_with_default()
                } else {
                    field.doc.clone()
                };
                self.parameters.push((code, doc));
                continue;
            }
            self.parameters.push((code, String::new()));
            match source::one_line(&field.doc_with_default()) {
                doc if doc.is_empty() => {}
                doc => section += &format!("\n    {name}: {doc}"),
            }
        }
        if let Some(extra) = &interface.extra {
            let name = Scope::new(interface.parameters.iter().map(|p| p.python_name.as_str()))
                .fresh("extra", "_");
            self.parameters.push((
                format!("**{name}: {}", module.annotation(extra)),
                String::new(),
            ));
        }
        if section.is_empty() {
            section
        } else {
            format!("Args:{section}")
        }
    }

    fn add_one_dict(&mut self, stub: &Stub, module: &mut Module<'_>) {
        let interface = stub.interface();
        let fields: Vec<&Field> = interface
            .parameters
            .iter()
            .map(|parameter| &parameter.field)
            .collect();
        if module.style == Style::Pyi {
            let mut forms = Vec::new();
            if !fields.is_empty() {
                let template = module.record(&fields, "");
                forms.push(module.define(
                    &names::class(&format!("{} input", stub.python_name())),
                    None,
                    template,
                ));
            }
            if interface.is_open {
                forms.push(module.annotation(&Type::Dict(Box::new(Type::Any))));
            }
            let input = forms.join(" | ");
            let default = if fields.iter().any(|field| field.required) {
                ""
            } else {
                " = ..."
            };
            self.parameters
                .push((format!("args: {input}{default}, /"), String::new()));
            return;
        }
        self.opening += "args: {";
        self.closing.insert(0, '}');
        for field in fields {
            let code = format!(
                "{}: {}",
                source::string(&field.key),
                module.key_annotation(field, true)
            );
            self.parameters.push((code, field.doc_with_default()));
        }
        if let Some(extra) = &interface.extra {
            self.parameters
                .push((format!("...: {}", module.annotation(extra)), String::new()));
        }
    }

    /// Returns the docstring's section on the result.
    fn add_result(
        &mut self,
        interface: &Interface,
        convention: Convention,
        module: &mut Module<'_>,
    ) -> String {
        let result = interface
            .result
            .as_ref()
            .map(|result| module.annotation(result));
        let mut notes = Vec::new();
        let annotation = if convention == Convention::Hosted {
            let is_text = interface.result == Some(Type::Scalar("str"));
            notes.extend(
                result
                    .filter(|_| !is_text)
                    .map(|result| format!("JSON of {result}.")),
            );
            Some(module.builtin("str"))
        } else {
            result.or_else(|| (module.style == Style::Pyi).then(|| module.builtin("Any")))
        };
        self.closing
            .extend(annotation.map(|annotation| format!(" -> {annotation}")));
        notes.extend(Some(interface.result_doc.clone()).filter(|doc| !doc.is_empty()));
        if notes.is_empty() {
            String::new()
        } else {
            format!("Returns: {}", notes.join(" "))
        }
    }

    /// The signature on one line.
    pub(crate) fn signature(&self) -> String {
        let parameters = join(self.parameters.iter().map(|(code, _)| code.clone()), ", ");
        format!("{}{parameters}{}", self.opening, self.closing)
    }

    pub(crate) fn write(&self, module: &mut Module<'_>) {
        let style = module.style;
        let mut head = self.signature();
        let is_commented = self.parameters.iter().any(|(_, doc)| !doc.is_empty());
        if is_commented || (style == Style::Pyi && head.len() > 100) {
            let lines: String = self
                .parameters
                .iter()
                .map(|(code, doc)| style.line(&format!("{code},"), doc))
                .collect();
            head = format!("{}\n{lines}{}", self.opening, self.closing);
        }
        let body = if self.doc.is_empty() {
            " ...\n".to_owned()
        } else {
            format!("\n{}", style.docstring(&self.doc))
        };
        module.text += &format!("{head}:{body}{}", style.spacing());
    }
}

/// A call of `stub` with `input`.
pub(crate) fn example(stub: &Stub, input: &RawValue, convention: Convention) -> String {
    let input = Tree::parse(input, DuplicateKeys::Refuse).expect("the catalog has checked it");
    let keywords = input.members().map(|(key, value)| {
        let parameter = stub.interface().by_key(key)?;
        Some(format!(
            "{}={}",
            parameter.python_name,
            source::literal(value)
        ))
    });
    let arguments = match keywords.collect::<Option<Vec<_>>>() {
        Some(keywords) if convention != Convention::Hosted => keywords.join(", "),
        _ => source::literal(&input),
    };
    let keyword = if convention == Convention::Blocking {
        ""
    } else {
        "await "
    };
    format!("{keyword}{}({arguments})", stub.python_name())
}
