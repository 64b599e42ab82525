//! Just enough XML to write AWS's replies.

use crate::sim::{Answer, Tags};

#[derive(Default)]
pub struct Xml(String);

impl Xml {
    pub fn document(root: &str, fill: impl FnOnce(&mut Self) -> Answer<()>) -> Answer<String> {
        let mut xml = Self(r#"<?xml version="1.0" encoding="UTF-8"?>"#.into());
        xml.within(root, fill)?;
        Ok(xml.0)
    }

    pub fn within<T>(&mut self, name: &str, fill: impl FnOnce(&mut Self) -> T) -> T {
        self.mark("<", name);
        let result = fill(self);
        self.mark("</", name);
        result
    }

    pub fn text(&mut self, name: &str, text: &str) {
        self.within(name, |xml| {
            if text.contains('&') || text.contains('<') || text.contains('>') {
                xml.0 += &text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            } else {
                xml.0 += text;
            }
        });
    }

    pub fn value(&mut self, name: &str, value: &impl ToString) {
        self.text(name, &value.to_string());
    }

    pub fn optional(&mut self, name: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.text(name, text);
        }
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Self, T),
    ) {
        self.within(name, |xml| {
            for item in items {
                xml.within("item", |xml| fill(xml, item));
            }
        });
    }

    pub fn tags(&mut self, tags: &Tags) {
        self.list("tagSet", tags, |xml, (key, value)| {
            xml.text("key", key);
            xml.text("value", value);
        });
    }

    fn mark(&mut self, opening: &str, name: &str) {
        self.0 += opening;
        self.0 += name;
        self.0 += ">";
    }
}

impl From<Xml> for String {
    fn from(xml: Xml) -> Self {
        xml.0
    }
}
