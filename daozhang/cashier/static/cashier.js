// The server decides what is shown. This only asks again, and opens the wallet.
// It keeps to older syntax, since the browsers inside wallets are updated late.
(function () {
  "use strict";
  var CHECK_EVERY_MS = 2000;
  var CHECK_FOR_MS = 60000;
  var page = document.querySelector("main").dataset;
  var byId = document.getElementById.bind(document);

  // Reloading, or coming back, must not open the wallet a second time.
  var address = new URL(location.href);
  address.searchParams.delete("go");
  history.replaceState(null, "", address.href);

  function watch() {
    var until = Date.now() + CHECK_FOR_MS;
    byId("waiting").hidden = false;
    byId("timed-out").hidden = true;

    function next() {
      if (Date.now() < until) return setTimeout(check, CHECK_EVERY_MS);
      byId("waiting").hidden = true;
      byId("timed-out").hidden = false;
    }
    function check() {
      fetch(page.here + "/state")
        .then(function (response) { return response.json(); })
        .then(function (order) { return order.stamp === page.stamp ? next() : location.reload(); })
        .catch(next);
    }
    check();
  }

  function invokeWechat() {
    var form = byId("jsapi");
    WeixinJSBridge.invoke("getBrandWCPayRequest", JSON.parse(form.dataset.params), function (result) {
      form.elements.err_msg.value = String(result.err_msg).slice(0, 200);
      form.submit();
    });
  }

  if (page.stamp) {
    watch();
    byId("again").addEventListener("click", function (event) {
      event.preventDefault();
      watch();
    });
  }
  if (byId("renew")) byId("renew").submit();
  if (byId("open")) {
    history.replaceState(null, "", page.here + "/back");
    // The wallet's app may open over this page, or the browser may restore it as it was.
    document.addEventListener("visibilitychange", function () {
      if (!document.hidden) location.reload();
    });
    byId("open").click();
  }
  if (byId("jsapi")) {
    if (window.WeixinJSBridge) invokeWechat();
    else document.addEventListener("WeixinJSBridgeReady", invokeWechat);
  }
})();
