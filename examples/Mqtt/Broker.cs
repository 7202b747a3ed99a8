using System.Collections.Concurrent;
using TcpKv.Engine;

namespace Mqtt;

internal readonly record struct Subscription(string Filter, int Qos);

/// <summary>A connected client. <paramref name="Left"/> ends once its will, if any, has been published.</summary>
internal sealed record Client(string Id, ConnectionHandle Connection, Task Left);

/// <summary>What all connections share. Any thread may call it.</summary>
internal sealed class Broker
{
    private readonly Lock _gate = new();
    private readonly Dictionary<string, Client> _clients = [];
    private readonly ConcurrentDictionary<Subscription, ConnectionGroup> _subscribers = new();
    private uint _published;

    /// <summary>Gives the client its id, and returns the client that had it.</summary>
    public Client? Join(Client client)
    {
        lock (_gate)
        {
            _clients.Remove(client.Id, out Client? earlier);
            _clients.Add(client.Id, client);
            return earlier;
        }
    }

    public void Leave(Client client)
    {
        lock (_gate)
        {
            if (_clients.GetValueOrDefault(client.Id) == client) _clients.Remove(client.Id);
        }
    }

    public void Subscribe(Subscription subscription, ConnectionHandle connection)
    {
        lock (_gate) _subscribers.GetOrAdd(subscription, _ => new ConnectionGroup()).Add(connection);
    }

    public void Unsubscribe(Subscription subscription, ConnectionHandle connection)
    {
        lock (_gate)
        {
            if (!_subscribers.TryGetValue(subscription, out ConnectionGroup? group)) return;

            group.Remove(connection);
            if (group.Count == 0) _subscribers.TryRemove(subscription, out _);
        }
    }

    /// <summary>Sends one copy for each matching subscription. A broker with many filters would keep them in a tree.</summary>
    public void Publish(Message message)
    {
        // Nothing is ever sent twice, so all subscribers can share a packet id, which is never 0.
        ushort id = (ushort)(Interlocked.Increment(ref _published) % ushort.MaxValue + 1);
        foreach ((Subscription subscription, ConnectionGroup group) in _subscribers)
        {
            if (Topics.Matches(subscription.Filter, message.Topic))
                group.Broadcast(message.ToPublish(Math.Min(message.Qos, subscription.Qos), id));
        }
    }
}
