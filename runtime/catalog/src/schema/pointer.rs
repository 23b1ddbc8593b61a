//! JSON Pointers into a tree.

use toolcell_json::Tree;

/// The keys and indices that `pointer` passes through.
pub(super) fn steps(pointer: &str) -> impl Iterator<Item = String> {
    let steps = pointer.split('/').skip(1);
    steps.map(|step| step.replace("~1", "/").replace("~0", "~"))
}

pub(super) fn follow<'a>(root: &'a Tree<'a>, pointer: &str) -> Option<&'a Tree<'a>> {
    steps(pointer).try_fold(root, |parent, step| match parent {
        Tree::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => parent.get(&step),
    })
}

pub(super) fn follow_mut<'t, 'a>(
    root: &'t mut Tree<'a>,
    pointer: &str,
) -> Option<&'t mut Tree<'a>> {
    steps(pointer).try_fold(root, |parent, step| match parent {
        Tree::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        Tree::Object(members) => {
            Some(&mut members.iter_mut().find(|member| member.key == step)?.value)
        }
        _ => None,
    })
}

/// The pointer of `node`, found by searching all of `root`.
pub(super) fn find(root: &Tree<'_>, node: &Tree<'_>) -> Option<String> {
    if root.address() == node.address() {
        return Some(String::new());
    }
    let (index, rest) = root
        .children()
        .enumerate()
        .find_map(|(index, child)| Some((index, find(child, node)?)))?;
    let step = match root {
        Tree::Object(members) => members[index].key.replace('~', "~0").replace('/', "~1"),
        _ => index.to_string(),
    };
    Some(format!("/{step}{rest}"))
}
