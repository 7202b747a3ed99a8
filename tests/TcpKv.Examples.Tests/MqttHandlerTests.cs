using System.Text;
using Mqtt;

namespace TcpKv.Examples.Tests;

/// <summary>The broker on test connections: no sockets, and no waiting.</summary>
public sealed class MqttHandlerTests
{
    private static readonly byte[] Accepted = [0x20, 2, 0, 0];

    private readonly TestClock _clock = new();
    private readonly Broker _broker = new();

    [Fact]
    public void Packets_that_follow_the_connect_wait_for_the_password_check()
    {
        TestConnection client = Open();

        Assert.Empty(client.Receive([.. Connect("a"), 0xC0, 0]));
        Assert.Equal([.. Accepted, 0xD0, 0], client.Wait(Passwords.LookUpTime));
    }

    [Fact]
    public void A_wrong_password_is_refused_and_nothing_after_it_is_published()
    {
        TestConnection watcher = Subscriber("#", qos: 0);
        TestConnection client = Open();

        client.Receive([.. Connect("a", password: "guess"), .. Publish("t", "sneaked in")]);

        Assert.Equal([0x20, 2, 0, 4], client.Wait(Passwords.LookUpTime));
        Assert.True(client.HasEnded);
        Assert.Empty(watcher.TakeOutput());
    }

    [Fact]
    public void A_message_at_QoS_1_is_acknowledged_and_reaches_matching_filters_only()
    {
        TestConnection matching = Subscriber("home/+/door", qos: 0);
        TestConnection other = Subscriber("home/+", qos: 1);

        byte[] reply = Joined(Connect("a")).Receive(Packet(0x32, [.. Text("home/back/door"), 0, 7, .. "open"u8]));

        Assert.Equal([0x40, 2, 0, 7], reply);
        Assert.Equal(Publish("home/back/door", "open"), matching.TakeOutput());
        Assert.Empty(other.TakeOutput());
    }

    [Fact]
    public void The_will_goes_out_when_the_keep_alive_runs_out_but_not_after_a_disconnect()
    {
        TestConnection watcher = Subscriber("#", qos: 0);
        Joined(Connect("polite", will: "never")).Receive([0xE0, 0]);
        Joined(Connect("silent", will: "gone", keepAliveSeconds: 10));

        Assert.Empty(watcher.Wait(TimeSpan.FromSeconds(14)));
        Assert.Equal(Publish("will", "gone"), watcher.Wait(TimeSpan.FromSeconds(2)));
    }

    [Fact]
    public void On_a_take_over_the_old_will_comes_before_anything_from_the_new_session()
    {
        TestConnection watcher = Subscriber("#", qos: 0);
        TestConnection old = Joined(Connect("same", will: "offline"));

        Joined([.. Connect("same"), .. Publish("will", "online")]);

        Assert.True(old.HasEnded);
        Assert.Equal([.. Publish("will", "offline"), .. Publish("will", "online")], watcher.TakeOutput());
    }

    private static byte[] Text(string text) => [0, (byte)text.Length, .. Encoding.ASCII.GetBytes(text)];

    private static byte[] Packet(byte type, byte[] body) => [type, (byte)body.Length, .. body];

    private static byte[] Publish(string topic, string payload) => Packet(0x30, [.. Text(topic), .. Encoding.ASCII.GetBytes(payload)]);

    private static byte[] Connect(string id, string password = "secret", string? will = null, byte keepAliveSeconds = 0)
    {
        byte[] willFields = will is null ? [] : [.. Text("will"), .. Text(will)];
        return Packet(0x10, [.. Text("MQTT"), 4, (byte)(will is null ? 0xC2 : 0xC6), 0, keepAliveSeconds, .. Text(id), .. willFields, .. Text("user"), .. Text(password)]);
    }

    private TestConnection Open() => new(new MqttHandler(_broker, new Passwords("secret", _clock)), clock: _clock);

    private TestConnection Joined(byte[] packets)
    {
        TestConnection client = Open();
        client.Receive(packets);
        Assert.Equal(Accepted, client.Wait(Passwords.LookUpTime));
        return client;
    }

    private TestConnection Subscriber(string filter, byte qos)
    {
        TestConnection client = Joined(Connect($"watcher of {filter}"));
        Assert.Equal([0x90, 3, 0, 1, qos], client.Receive(Packet(0x82, [0, 1, .. Text(filter), qos])));
        return client;
    }
}
