"""Checks on whatever page a browser is showing."""

SCRIPT = """
const faults = [];
const luminance = (colour) => {
  const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  const [r, g, b] = colour.match(/[\\d.]+/g).map((channel) => linear(channel / 255));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
};
const backdrop = (element) => {
  const colour = element ? getComputedStyle(element).backgroundColor : "rgb(255, 255, 255)";
  return colour.endsWith(", 0)") && colour.startsWith("rgba") ? backdrop(element.parentElement) : colour;
};
for (const element of document.querySelectorAll("body *")) {
  if (!element.checkVisibility() || element.disabled) continue;
  if ([...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())) {
    const style = getComputedStyle(element);
    const ends = [element instanceof SVGElement ? style.fill : style.color, backdrop(element)].map(luminance);
    if ((Math.max(...ends) + 0.05) / (Math.min(...ends) + 0.05) < 4.5) faults.push("faint: " + element.textContent);
  }
  const isUnnamed = element.matches("input, select") && !element.labels.length && !element.ariaLabel;
  const needsAMouse = element.onclick && !element.matches("button, :has(button), .chart *");
  if (isUnnamed || needsAMouse) faults.push(element.outerHTML);
}
if (document.documentElement.scrollWidth > innerWidth) faults.push("it scrolls sideways");
return faults;
"""


def layout_faults(browser):
    """At 1,024 px: sideways scrolling, text under WCAG AA's contrast, unnamed fields, and clicks that no key makes."""
    size = {"width": 1024, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 150))")  # Charts resize late.
    return browser.execute_script(SCRIPT)
