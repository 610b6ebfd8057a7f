"""Drives the Perfetto UI, version 47, through its internals."""

from .process import wait_until

HELPERS = """
  localStorage.cookieAck = 'true';
  localStorage.dismissedPanningHint = 'true';
  window.command = (id, ...args) => void globals.commandManager.runCommand(id, ...args);
  window.click = (clientX, clientY) => ['mousemove', 'mousedown', 'mouseup', 'click'].forEach(
    (type) => document.elementFromPoint(clientX, clientY).dispatchEvent(
      new MouseEvent(type, {clientX, clientY, bubbles: true})));"""
IS_BUSY = """!document.querySelector('.pan-and-zoom-content') ||
  !!document.querySelector('.progress-anim') || raf.hasPendingRedraws ||
  [...globals.engines.values()].some((engine) => engine.pendingQueries.length)"""
PICKER = "window.picker = Object.assign(document.createElement('input'), {type: 'file'})"
OPEN = "globals.dispatch(Actions.openTraceFromFile({file: picker.files[0]}))"


def start(browser, site, trace):
    """Opens the UI from that folder. Evaluating OPEN then loads the trace."""
    browser.open_site(site, "index.html?testing=1#!/?hideSidebar=true", HELPERS)
    wait_until(lambda: browser.evaluate("!!document.querySelector('.topbar')"), "the UI")
    browser.choose_file(PICKER, trace)
