"""The calls on what an org holds, and the operator's on orgs and keys."""

from collections.abc import Mapping, Sequence

from typing_extensions import Unpack

from ramet._request import Upload, change, get, label_filter, route, submit
from ramet.models import Delivery, DeliveryPage, Egress, Image, Key, Org, Secret, SSHKey, SSHKeys, UsageReport, Webhook
from ramet.options import Content, KeyOptions, OrgEgress, OrgSettings, PullOptions, SecretOptions, WebhookOptions

from .transport import AsyncTransport


class AsyncOrgCalls:
    _transport: AsyncTransport

    async def list_ssh_keys(self) -> SSHKeys:
        """Lists the org's SSH keys, and the SSH server's host key."""
        return await self._transport.call(get(route("ssh-keys")), SSHKeys)

    async def add_ssh_key(self, key: str, *, idempotency_key: str | None = None) -> SSHKey:
        """Lets a public key, the content of a .pub file, open the org's branches."""
        return await self._transport.call(
            submit("POST", route("ssh-keys"), key=key, idempotency_key=idempotency_key), SSHKey
        )

    async def remove_ssh_key(self, key: SSHKey | str, *, idempotency_key: str | None = None) -> None:
        await self._transport.do(change("DELETE", route("ssh-keys", key), idempotency_key))

    async def list_images(self) -> list[Image]:
        return await self._transport.items(get(route("images")), Image)

    async def get_image(self, image: Image | str) -> Image:
        """Describes a stored or built-in image, and its settings."""
        return await self._transport.call(get(route("images", image)), Image)

    async def pull_image(self, reference: str, **options: Unpack[PullOptions]) -> Image:
        """Stores what a reference names now. `spawn` pulls only what is not stored."""
        request = submit("POST", route("images", "pull"), reference=reference, **options)
        return await self._transport.call(request, Image)

    async def load_image(self, data: Content, *, name: str | None = None, idempotency_key: str | None = None) -> Image:
        """Stores an image's archive, which may be compressed. Without `name`, it goes by its own names or its id."""
        request = change("POST", route("images", "load"), idempotency_key, Upload.of(data), name=name)
        return await self._transport.call(request, Image)

    async def remove_image(self, image: Image | str, *, idempotency_key: str | None = None) -> None:
        """Removes a stored image. What was spawned from it stays whole."""
        await self._transport.do(change("DELETE", route("images", image), idempotency_key))

    async def get_egress(self) -> Egress:
        """Returns the rules that all of the org's machines are under."""
        return await self._transport.call(get(route("egress")), Egress)

    async def set_egress(self, **rules: Unpack[OrgEgress]) -> Egress:
        """Replaces the org's rules, for running machines too."""
        return await self._transport.call(submit("PUT", route("egress"), **rules), Egress)

    async def list_secrets(self) -> list[Secret]:
        return await self._transport.items(get(route("secrets")), Secret)

    async def set_secret(self, name: str, value: str, hosts: Sequence[str], **options: Unpack[SecretOptions]) -> Secret:
        """Sets a value that the host puts into guests' HTTPS requests to `hosts`.

        It goes only into `headers`, or without those into the usual credential headers.
        """
        request = submit("PUT", route("secrets", name), value=value, hosts=hosts, **options)
        return await self._transport.call(request, Secret)

    async def remove_secret(self, secret: Secret | str, *, idempotency_key: str | None = None) -> None:
        await self._transport.do(change("DELETE", route("secrets", secret), idempotency_key))

    async def get_usage(self, *, labels: Mapping[str, str] | None = None, by: str | None = None) -> UsageReport:
        """Reports on the branches that have all of `labels`, by branch or by each value of the label `by`."""
        return await self._transport.call(get(route("usage"), label=label_filter(labels), by=by), UsageReport)

    async def create_webhook(self, url: str, **options: Unpack[WebhookOptions]) -> Webhook:
        """Has the org's events posted to a URL. No later call gives the webhook's secret."""
        return await self._transport.call(submit("POST", route("webhooks"), url=url, **options), Webhook)

    async def list_webhooks(self) -> list[Webhook]:
        return await self._transport.items(get(route("webhooks")), Webhook)

    async def remove_webhook(self, webhook: Webhook | str, *, idempotency_key: str | None = None) -> None:
        """Removes a webhook, with its log and its pending deliveries."""
        await self._transport.do(change("DELETE", route("webhooks", webhook), idempotency_key))

    async def enable_webhook(self, webhook: Webhook | str, *, idempotency_key: str | None = None) -> Webhook:
        """Turns a disabled webhook on again, ends any pause, and sends its pending deliveries now."""
        request = change("POST", route("webhooks", webhook, "enable"), idempotency_key)
        return await self._transport.call(request, Webhook)

    async def get_deliveries(
        self, webhook: Webhook | str, *, state: str | None = None, before: str | None = None, limit: int | None = None
    ) -> DeliveryPage:
        """Returns a page of a webhook's log, newest first. `before` is the `next` of the page before."""
        request = get(route("webhooks", webhook, "deliveries"), state=state, before=before, limit=limit)
        return await self._transport.call(request, DeliveryPage)

    async def retry_delivery(
        self, webhook: Webhook | str, delivery: Delivery | str, *, idempotency_key: str | None = None
    ) -> Delivery:
        request = change("POST", route("webhooks", webhook, "deliveries", delivery, "retry"), idempotency_key)
        return await self._transport.call(request, Delivery)

    async def get_own_org(self) -> Org:
        """Describes the client's org. The other calls on orgs and keys are the operator's, who uses no URL."""
        return await self._transport.call(get(route("org")), Org)

    async def get_org(self, org: Org | str) -> Org:
        return await self._transport.call(get(route("orgs", org)), Org)

    async def list_orgs(self) -> list[Org]:
        return await self._transport.items(get(route("orgs")), Org)

    async def create_org(self, id: str, **settings: Unpack[OrgSettings]) -> Org:
        return await self._transport.call(submit("POST", route("orgs"), id=id, **settings), Org)

    async def update_org(self, org: Org | str, **settings: Unpack[OrgSettings]) -> Org:
        """Changes the settings that it is given."""
        return await self._transport.call(submit("PATCH", route("orgs", org), **settings), Org)

    async def remove_org(self, org: Org | str, *, force: bool = False, idempotency_key: str | None = None) -> None:
        """Destroys an org, with all that it stores. Without `force`, it must have no living branch and no tag."""
        await self._transport.do(change("DELETE", route("orgs", org), idempotency_key, force=force))

    async def create_key(self, org: Org | str, **options: Unpack[KeyOptions]) -> Key:
        """Makes an API key, whose secret no later call gives."""
        return await self._transport.call(submit("POST", route("orgs", org, "keys"), **options), Key)

    async def list_keys(self, org: Org | str) -> list[Key]:
        return await self._transport.items(get(route("orgs", org, "keys")), Key)

    async def revoke_key(self, org: Org | str, key: Key | str, *, idempotency_key: str | None = None) -> None:
        """Removes an API key, and ends its calls and streams."""
        await self._transport.do(change("DELETE", route("orgs", org, "keys", key), idempotency_key))
