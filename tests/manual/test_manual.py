"""Runs the manual's commands, and checks its links.

    MODALGATE=path/to/modalgate "$(scripts/python-env)/bin/python" tests/manual/test_manual.py [Recipes.test_fail_over]

The commands, files and expected output all come from the pages. Each command is printed with its whole output, from
which a page can be renewed.
"""

import contextlib
import json
import re
import shlex
import unittest
from urllib.parse import unquote

import pages
from pages import ROOT
from reader import Reader, get, lines, pattern


class Tutorial(unittest.TestCase):
    def test_from_start_to_end(self):
        with Reader("docs/tutorial.md") as reader:
            # The tests' environment has these packages already; Pages checks their versions.
            self.assertIn("pip install", reader.take("sh").text)

            # Start an agent
            reader.save()
            reader.start()
            reader.run()

            # Put the proxy in front
            reader.save()
            reader.start()
            reader.watch("serve")
            reader.run()

            # Write a policy
            reader.run()
            reader.save()
            reader.save()
            reader.run()

            # Push it
            reader.run()
            reader.save()
            reader.run()

            # Swap it under traffic. The script exits if a message fails, and that fails the test.
            reader.save()
            reader.start()
            reader.watch("customers.py")
            reader.save()
            reader.run()
            reader.watch("customers.py")
            reader.run()
            reader.watch("customers.py")

            # Run an experiment
            reader.save()
            self.assertIn("does not run for every message", reader.terminal("serve").news())
            reader.report()

            # Look at the dashboard
            (dashboard,) = re.findall(r"<(http://.*?)>", pages.prose("docs/tutorial.md"))
            self.assertIn("<title>", get(reader.local(dashboard)))
            self.assertEqual(decisions(reader, "--error --policy triage")[0]["error"]["reason"], "POLICY_REFUSED")
            self.assertEqual(len(decisions(reader, "--error")), 1, "only the password is refused")
            reader.check_terminals()


def decisions(reader, flags=""):
    return json.loads(reader.execute(f"modalgate decisions --json {flags}"))["decisions"]


@contextlib.contextmanager
def recipe(section, changes_agent=False):
    """Does what the top of the page says: starts the recipe's agents, saves its configuration and serves."""
    with Reader("docs/recipes.md", section) as reader:
        for name in ("agent.py", "customers.py"):
            reader.write(name, pages.tutorial_file(name))
        if changes_agent:
            reader.save("agent.py")
        reader.start()
        reader.save("modalgate.toml")
        reader.execute("modalgate check")
        reader.start("modalgate serve")
        yield reader


class Recipes(unittest.TestCase):
    def test_mask_personal_data(self):
        with recipe("Mask personal data") as reader:
            reader.run()
            # The echo would look the same if only the reply had been masked.
            reader.until("the decision is logged", lambda: decisions(reader))
            results = {guard["stage"]: guard["result"] for guard in decisions(reader)[0]["guards"]}
            self.assertEqual(results, {"forward": "change", "reply": "pass"})

    def test_limit_a_tenant(self):
        with recipe("Limit a tenant") as reader:
            reader.run()

    def test_route_by_meaning(self):
        with recipe("Route by meaning") as reader:
            reader.run()

    def test_fail_over(self):
        with recipe("Fail over") as reader:
            reader.run()
            reader.stop("primary")
            reader.run()

    def test_canary_an_agent(self):
        with recipe("Canary an agent") as reader:
            reader.start()
            reader.report()

    def test_spend_where_it_pays(self):
        with recipe("Spend where it pays", changes_agent=True) as reader:
            reader.write("ask.sh", reader.take("bash").text)
            reader.start()
            reader.report()
            reader.save("modalgate.toml")
            reader.report()
            state = json.loads(reader.execute("modalgate state list agents.desk/guards/rate-limit --json"))
            (budget,) = state["entries"]
            self.assertTrue(0 < budget["total"] < 100, budget)


class Pages(unittest.TestCase):
    maxDiff = None

    def test_links_resolve(self):
        examples = [it for it in ROOT.glob("examples/**/README.md") if not {".venv", "node_modules"} & set(it.parts)]
        top = [ROOT / it for it in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")]
        broken = []
        for page in [*top, *ROOT.glob("docs/**/*.md"), *examples]:
            for link in pages.links(page):
                if re.match(r"\w+:", link):
                    continue
                path, _, anchor = unquote(link).partition("#")
                target = page.parent / path if path else page
                if not target.exists() or (anchor and target.suffix == ".md" and anchor not in pages.anchors(target)):
                    broken.append(f"{page.relative_to(ROOT)}: {link}")
        self.assertEqual(broken, [])

    def test_the_readme_lists_every_page(self):
        self.assertIn("docs/README.md", pages.links(ROOT / "README.md"))
        listed = re.findall(r"^- \[.*?\]\((\w.*?)\)", pages.read("docs/README.md"), re.MULTILINE)
        found = [str(it.relative_to(ROOT / "docs")) for it in ROOT.glob("docs/**/*.md")]
        self.assertCountEqual([*listed, "README.md"], found)

    def test_the_readmes_policy_and_its_commands_are_the_tutorials(self):
        policy, commands = pages.blocks("README.md", "A policy")
        self.assertEqual(policy.text, pages.tutorial_file("triage/app.py"))
        tutorial = "".join(it.text for it in pages.blocks("docs/tutorial.md") if it.language == "sh").splitlines()
        for command in commands.text.splitlines():
            self.assertIn(command.split("#")[0].strip(), tutorial)

    def test_the_readme_serves_an_agent(self):
        with Reader("README.md", "In front of your own agent") as reader:
            reader.write("agent.py", pages.tutorial_file("agent.py"))
            reader.start("python agent.py desk 8001")
            reader.start()
            (url,) = re.findall(r"clients at `(.*?)`", pages.read("README.md"))
            self.assertIn("desk read: Hello", reader.execute(reader.local(f"modalgate send {url} --text Hello")))

    def test_the_tutorial_installs_the_versions_that_are_tested(self):
        pip, install, *packages = shlex.split(pages.blocks("docs/tutorial.md")[0].text)
        self.assertEqual((pip, install), ("pip", "install"))
        self.assertLessEqual(set(packages), set(pages.read("tests/requirements.txt").split()))

    def test_every_recipe_is_run(self):
        for heading in pages.headings("docs/recipes.md", "##"):
            name = heading.lower().replace(" ", "_")
            self.assertTrue(hasattr(Recipes, f"test_{name}"), heading)
            self.assertIn(f'"Recipes.test_{name}"', pages.read("tests/manual.rs"))

    def test_only_what_varies_is_a_wildcard(self):
        def matches(shown, output, **options):
            return bool(re.fullmatch(pattern(shown, {"a" * 12: "1" * 12}, **options), lines(output)))

        self.assertTrue(matches("...\nb ...\n...", "a\nb c\n"))
        self.assertFalse(matches("b", "a\nb\n"))
        self.assertTrue(matches(f"{'a' * 12} {'b' * 12}", f"{'1' * 12} {'2' * 12}"))
        self.assertFalse(matches(f"{'a' * 12} {'b' * 12}", f"{'2' * 12} {'1' * 12}"))
        self.assertFalse(matches("30 of 30", "20 of 30"))
        self.assertTrue(matches("0.6 (n = 12) 1.00 at 25%", "0.7 (n = 9) 1.00 at 25%", measured=True))
        self.assertFalse(matches("0.6 1.00", "0.6 0.98", measured=True))
        self.assertFalse(matches("at 25%", "at 50%", measured=True))


if __name__ == "__main__":
    unittest.main()
