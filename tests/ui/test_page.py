"""The page in a browser, on a real Neo4j."""

import re

from playwright.sync_api import expect

from tests.support import create_towns, eventually, everything, towns_with_model

MARKUP = "<img src=x onerror=alert(1)>'\"&amp;"
CITIZENSHIP = "MATCH (p {name: $name})-[:CITIZEN_OF|BORN_IN]->(place)\nRETURN p, place"


def title_of(row):
    return f"{row['source']['name']} {row['type']} {row['target']['name']}"


def verdicts(kg):
    return {row["id"]: row["verdict"] for row in kg.verdict.list()}


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_reviewing_by_keyboard(kg, visiting):
    towns_with_model(kg)
    kg.cypher("MATCH (n:Town|Country) SET n.name = n.name + $markup, n[$markup] = $markup", markup=MARKUP)
    kg.complete.write(limit=30)
    queue = kg.prediction.list()
    first, second, third, fourth = queue[:4]
    with visiting(kg, "review") as page:
        title, waiting = page.locator("#card h2"), page.locator("#waiting")
        expect(title).to_have_text(title_of(first))
        expect(waiting).to_have_text("30 waiting")
        expect(page.locator("#card .edge.stored > title")).to_contain_text(["BORN_IN", "IN"])
        expect(page.locator("#card .probability")).to_contain_text(f"{first['low']:.0%} to ")
        expect(page.locator("#card dt").filter(has_text=MARKUP)).to_have_count(1)
        expect(page.locator("img")).to_have_count(0)

        # The next card comes though no request is answered.
        held = []
        page.route("**/review/judge", lambda route: route.continue_() if held else held.append(route))
        for key in "ars":
            page.keyboard.press(key)
        expect(title).to_have_text(title_of(fourth))
        eventually(lambda: page.evaluate("1") and held)
        assert verdicts(kg) == {}
        held[0].continue_()
        page.keyboard.type(f"cask {MARKUP}\n")
        expect(page.locator("#card .comments li")).to_contain_text(f": ask {MARKUP}")
        assert verdicts(kg) == {first["id"]: "accepted", second["id"]: "rejected"}

        for row in third, second, first:
            page.keyboard.press("z")
            expect(title).to_have_text(title_of(row))
        page.keyboard.press("r")
        expect(waiting).to_have_text("29 waiting")
        assert verdicts(kg) == {first["id"]: "rejected"}
        expect(page.locator("#verdicts")).to_contain_text("Of 1 judged, 0% were accepted")

        kg.accept(second["id"])  # as another reviewer would
        page.keyboard.press("r")
        expect(page.get_by_role("alert")).to_contain_text(f"Verdict not saved: {title_of(second)}")
        page.get_by_role("button", name="Dismiss").click()

        for row in queue[2:]:  # past the first batch
            expect(title).to_have_text(title_of(row))
            page.keyboard.press("s")
        page.get_by_role("button", name="Go through them again").click()
        page.locator("[name=highest]").fill("50")
        page.keyboard.press("Enter")
        unsure = [row for row in queue if row["confidence"] <= 0.5]
        expect(title).to_have_text(title_of(unsure[0]))
        expect(waiting).to_have_text(f"{len(unsure)} waiting")

        page.locator("#sample input").fill("5")
        page.get_by_role("button", name="Draw a sample").click()
        expect(waiting).to_have_text("5 waiting")
        expect(page.locator("#filters [name=run]")).to_have_value(kg.run.list()[0]["run"])
        page.get_by_role("button", name="Refit").click()
        expect(page.locator("#notices")).to_contain_text("Refitted m to 2 verdicts")

        for width, height in (1280, 720), (768, 1024):
            page.set_viewport_size({"width": width, "height": height})
            page.evaluate("scrollTo(0, 0)")
            expect(page.get_by_role("button", name="Accept")).to_be_in_viewport(ratio=1)
            assert fits_the_window(page)


def test_from_no_model_to_an_undone_run_over_plain_bolt(kg_bolt, visiting):
    kg = kg_bolt
    create_towns(kg)
    before = everything(kg)
    with visiting(kg, "review") as page:
        expect(page.locator("#card")).to_contain_text("No predictions await a verdict")
        page.locator("#card").get_by_role("link", name="Models").click()
        expect(page.locator("#model-table")).to_contain_text("No models yet")
        expect(page.get_by_role("button", name="Write predictions")).to_be_disabled()

        page.get_by_label("Name", exact=True).fill("no/such name")
        page.get_by_role("button", name="Train").click()
        expect(page.get_by_role("alert")).to_contain_text("no/such name")
        page.get_by_role("button", name="Dismiss").click()

        # The form trains by the clock, which a test may not.
        page.get_by_label("Name", exact=True).fill("endless")
        train = kg.call
        kg.call = lambda verb, /, *given, **config: train(
            verb, *given, **config | {"steps": 10**9} if verb == "train" else config
        )
        page.get_by_label("Method").select_option("complex")
        page.get_by_role("button", name="Train").click()
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#notices")).to_contain_text("Training endless: cancelled")
        page.get_by_role("button", name="Dismiss").click()
        del kg.call

        kg.cypher("MATCH (n) DETACH DELETE n")
        hidden = towns_with_model(kg)
        page.reload()
        report = kg.model.evaluate("m")[0]
        expect(page.locator(".accuracy tbody th")).to_have_text([row["type"] for row in report["types"]])
        expect(page.locator("#report .point")).to_have_count(len(report["reliability"]))
        expect(page.locator("#rules")).to_contain_text("If X born in Z and Z in Y, then X citizen of Y")
        page.get_by_role("button", name="Write predictions").click()
        expect(page.locator("#runs")).to_contain_text(f"{len(hidden)} links")
        page.set_viewport_size({"width": 768, "height": 1024})
        assert fits_the_window(page)
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#runs")).to_contain_text("No model has written")
        assert everything(kg) == before

        page.route("**/review/queue", lambda route: route.abort(), times=1)
        page.locator("nav").get_by_role("link", name="Review").click()
        expect(page.locator("#card")).to_contain_text(re.compile("does not answer.*kgplugin ui"))
        page.locator("#card").get_by_role("button", name="Try again").click()
        expect(page.locator("#card")).to_contain_text("No predictions await a verdict")


def test_asking(kg_either, visiting):
    kg = kg_either
    towns_with_model(kg)
    kg.cypher("MATCH (n {name: 't0'}) SET n.name = $markup", markup=MARKUP)
    with visiting(kg, "ask") as page:
        editor, answers = page.get_by_label("Cypher query"), page.locator("#answers")
        expect(editor).to_have_value(re.compile("^MATCH"))
        page.get_by_role("button", name="Run").click()
        expect(answers.locator("tr.stored").first).to_be_visible()

        editor.fill("MATCH (p {name: '🌍'})\nWHERE p.name = = 1 RETURN p")
        page.keyboard.press("Control+Enter")
        expect(answers.locator("mark")).to_have_text("=")
        assert editor.evaluate("area => area.value.slice(area.selectionStart)") == "= 1 RETURN p"

        editor.fill("MATCH (p) RETURN q")
        page.keyboard.press("Control+Enter")
        expect(answers.locator("mark")).to_have_text("q")

        editor.fill(CITIZENSHIP)
        page.get_by_label("Parameters").fill('{"name": "p0"}')
        page.get_by_label("Most guesses").fill("1")
        page.keyboard.press("Enter")
        expect(answers.locator("h2").first).to_have_text("1 stored, 1 guessed")
        expect(answers.locator("tr.stored")).to_contain_text(MARKUP)
        expect(answers.locator("tr.guessed")).to_contain_text("p0 CITIZEN_OF c0")
        expect(page.locator("img")).to_have_count(0)
        expect(answers.locator(".edge.stored .line").first).to_have_css("stroke-dasharray", "none")
        expect(answers.locator(".edge.guessed .line")).not_to_have_css("stroke-dasharray", "none")

        answers.locator(".edge.guessed text").first.click()
        expect(page.get_by_role("dialog")).to_contain_text(f"p0 born in {MARKUP}")
        page.get_by_role("button", name="Send to review").click()
        expect(page.locator("#card h2")).to_have_text("p0 CITIZEN_OF c0")
        assert list(map(title_of, kg.prediction.list())) == ["p0 CITIZEN_OF c0"]
