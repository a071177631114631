use federation_testkit::Proxy;

use crate::{kubectl_version, server};

#[tokio::test]
async fn each_proxy_carries_and_counts_a_tunnel() {
    for proxy in [Proxy::http().await, Proxy::http_with_password("ann", "secret").await, Proxy::socks5().await] {
        assert!(kubectl_version(server().await, Some(proxy.url())).await.success().contains("gitVersion"));
        assert_eq!(proxy.tunnels(), 1, "{}", proxy.url());
    }
}

#[tokio::test]
async fn a_wrong_password_gets_no_tunnel() {
    let proxy = Proxy::http_with_password("ann", "secret").await;

    let output = kubectl_version(server().await, Some(&proxy.url().replace("secret", "guess"))).await;

    output.failure("Proxy Authentication Required");
    assert_eq!(proxy.tunnels(), 0);
}
