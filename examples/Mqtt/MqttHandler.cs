using TcpKv.Engine;

namespace Mqtt;

/// <summary>One client. The engine runs its calls one after another, so its fields need no lock.</summary>
internal sealed class MqttHandler(Broker broker, Passwords passwords) : AsyncFrameHandler(Packet.Framing)
{
    private const int MaxSubscriptions = 100;
    private const byte SubscriptionRefused = 0x80;

    private readonly Dictionary<string, Subscription> _subscriptions = [];
    private readonly TaskCompletionSource _left = new();
    private Client? _client;
    private Message? _will;

    protected override ValueTask OnConnectAsync(Session session)
    {
        session.IdleTimeout = TimeSpan.FromSeconds(10);
        return default;
    }

    protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
    {
        byte type = frame.Span[0];
        var packet = new PacketReader(frame[1..]);
        try
        {
            if (_client is not null) Handle(type, packet, session);
            else if (type == Packet.Connect) await ConnectAsync(packet, session);
            else session.Close();
        }
        catch (InvalidDataException)
        {
            session.Close();
        }
    }

    // An orderly close can take seconds more, and the will needn't wait for it.
    protected override ValueTask OnFinishAsync(Session session) => Leave();

    protected override ValueTask OnCloseAsync(CloseReason reason, Session session) => Leave();

    private async Task ConnectAsync(PacketReader packet, Session session)
    {
        ConnectResult result = ConnectRequest.Read(packet) switch
        {
            null => ConnectResult.WrongVersion,
            { ClientId: "", IsClean: false } => ConnectResult.IdRejected,
            var request => await AdmitAsync(request, session),
        };
        session.WriteFrame([Packet.ConnAck, 0, (byte)result]);
        if (result != ConnectResult.Accepted) session.Close();
    }

    private async Task<ConnectResult> AdmitAsync(ConnectRequest request, Session session)
    {
        if (!await passwords.CheckAsync(request.Password, session.Closed)) return ConnectResult.WrongPassword;

        string id = request.ClientId == "" ? Guid.NewGuid().ToString() : request.ClientId;
        _client = new Client(id, session.Connection, _left.Task);
        if (broker.Join(_client) is { } earlier)
        {
            // This client's later packets wait meanwhile, so the earlier one's will goes out before any of them.
            earlier.Connection.Close();
            await earlier.Left;
        }

        _will = request.Will;
        session.IdleTimeout = TimeSpan.FromSeconds(1.5 * request.KeepAliveSeconds);
        return ConnectResult.Accepted;
    }

    private void Handle(byte type, PacketReader packet, Session session)
    {
        switch (type)
        {
            case >= Packet.Publish and < Packet.PubAck:
                Publish(qos: type >> 1 & 3, packet, session);
                break;
            case Packet.PubAck:
                break;
            case Packet.Subscribe:
                Subscribe(packet, session);
                break;
            case Packet.Unsubscribe:
                Unsubscribe(packet, session);
                break;
            case Packet.PingReq:
                session.WriteFrame([Packet.PingResp]);
                break;
            case Packet.Disconnect:
                _will = null;
                session.Close();
                break;
            default:
                session.Close();
                break;
        }
    }

    private void Publish(int qos, PacketReader packet, Session session)
    {
        Packet.Require(qos <= 1);
        string topic = packet.Topic();
        ReadOnlySpan<byte> id = packet.Bytes(qos == 0 ? 0 : 2).Span;
        broker.Publish(new Message(topic, packet.Rest, qos));
        if (qos == 1) session.WriteFrame([Packet.PubAck, .. id]);
    }

    private void Subscribe(PacketReader packet, Session session)
    {
        List<byte> reply = [Packet.SubAck, .. packet.Bytes(2).Span];
        do
        {
            string filter = packet.Text();
            int qos = packet.Byte();
            Packet.Require(qos <= 2);
            reply.Add(Add(new Subscription(filter, Math.Min(qos, 1)), session.Connection));
        }
        while (!packet.Rest.IsEmpty);
        session.WriteFrame([.. reply]);
    }

    private void Unsubscribe(PacketReader packet, Session session)
    {
        ReadOnlySpan<byte> id = packet.Bytes(2).Span;
        do Remove(packet.Text(), session.Connection);
        while (!packet.Rest.IsEmpty);
        session.WriteFrame([Packet.UnsubAck, .. id]);
    }

    private byte Add(Subscription subscription, ConnectionHandle connection)
    {
        bool isNew = !_subscriptions.TryGetValue(subscription.Filter, out Subscription earlier);
        if (isNew && (_subscriptions.Count == MaxSubscriptions || !Topics.IsFilter(subscription.Filter)))
            return SubscriptionRefused;

        // In this order, so that no message is missed in between.
        broker.Subscribe(subscription, connection);
        if (!isNew && earlier != subscription) broker.Unsubscribe(earlier, connection);
        _subscriptions[subscription.Filter] = subscription;
        return (byte)subscription.Qos;
    }

    private void Remove(string filter, ConnectionHandle connection)
    {
        if (_subscriptions.Remove(filter, out Subscription subscription)) broker.Unsubscribe(subscription, connection);
    }

    private ValueTask Leave()
    {
        if (_client is null || _left.Task.IsCompleted) return default;

        foreach (Subscription subscription in _subscriptions.Values) broker.Unsubscribe(subscription, _client.Connection);
        if (_will is not null) broker.Publish(_will);
        broker.Leave(_client);
        _left.SetResult();
        return default;
    }
}
