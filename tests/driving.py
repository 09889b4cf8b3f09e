"""A dashboard without a browser, worked by its controls' labels. Results arrive only in `wait` and `until`."""

import base64
import html
import re
import time
from urllib.parse import parse_qsl

import panel as pn

import explorer as ex
from explorer.app.call import Upload
from explorer.app.screen import Screen
from explorer.app.script import script
from explorer.app.status import STALE


def _visible(part):
    if part.visible:
        yield part
        for child in part if isinstance(part, pn.Row | pn.Column) else ():
            yield from _visible(child)


class Driver:
    def __init__(self, model=None, images=None, /, *, attacks=None, defences=None, **query):
        self.workspace = ex.Dashboard(model, images, attacks=attacks, defences=defences).workspace
        self.screen, self.sent = Screen(self.workspace, query, has_link=True), []
        self.screen.share._courier._send_msg = self.sent.append
        self.wait()

    def wait(self):
        self.workspace.tasks.wait()
        return self

    def until(self, pattern):
        while not re.search(pattern, self.text):
            assert self.workspace.tasks.are_running, f"{pattern} never came:\n{self.text}"
            time.sleep(0.01)
            self.workspace.tasks.catch_up()
        return self

    def one_piece_of_news(self):
        """Takes in what the jobs have reported a step at a time, however far they have really got."""
        while not (news := self.workspace.tasks._news):
            assert self.workspace.tasks.are_running
            time.sleep(0.01)
        news.popleft()()
        self.workspace.redraw()

    @property
    def parts(self):
        return [*_visible(self.screen.main), *_visible(self.screen.sidebar)]

    @property
    def text(self):
        markup = (each.object if isinstance(each, pn.pane.HTML) else getattr(each, "markup", "") for each in self.parts)
        return html.unescape(re.sub(r"(<[^>]*>)+", " ", "\n".join(markup)))

    @property
    def labels(self):
        return [each.label for each in self.parts if hasattr(each, "label")]

    @property
    def is_dimmed(self):
        return any(STALE in each.css_classes for each in self.parts)

    @property
    def query(self):
        return dict(parse_qsl(self.screen.address.query, keep_blank_values=True))

    @property
    def code(self):
        return script(self.screen.section.answers)

    def ran(self, **given):
        exec(self.code, given)
        return given

    def shown(self, variable):
        return next(each.value for each in self.screen.section.answers if each.call.variable == variable)

    def control(self, label):
        return self.parts[[getattr(each, "label", None) for each in self.parts].index(label)]

    def set(self, label, value):
        self.control(label).value = value
        return self

    def press(self, label):
        """A button, or one of a group of them."""
        if label in self.labels and hasattr(self.control(label), "clicks"):
            assert not self.control(label).disabled
            self.control(label).clicks += 1
        else:
            next(each for each in self.parts if label in getattr(each, "options", ()) and not each.label).value = label
        return self

    def go(self, page, section=None):
        self.screen.tabs.widget.active = self.screen.tabs.widget.items.index(page)
        return self.press(section) if section else self

    def image(self, index):
        self.screen.section.strip.widget.value = index
        return self

    def upload(self, label, *files):
        files = [each if isinstance(each, Upload) else Upload(each.name, each.read_bytes()) for each in files]
        names, contents, button = [each.name for each in files], [each.content for each in files], self.control(label)
        button.param.update(
            filename=names if button.multiple else names[0], value=contents if button.multiple else contents[0]
        )
        return self

    def saved(self):
        """The name and content of the last download."""
        self.wait()
        return self.sent[-1]["name"], base64.b64decode(self.sent[-1]["base64"])
