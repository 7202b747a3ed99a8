using System.Buffers;
using System.Net;
using System.Threading.Channels;
using Google.Protobuf;
using Grpc.Core;
using Grpc.Net.Client;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http.Connections;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.AspNetCore.SignalR;
using Microsoft.AspNetCore.SignalR.Client;
using Microsoft.Extensions.DependencyInjection;
using MQTTnet;
using MQTTnet.AspNetCore;
using MQTTnet.Protocol;
using Channel = System.Threading.Channels.Channel;

namespace TcpKv.AspNetCore.Tests.Applications;

/// <summary>Servers that others wrote for Kestrel, with their own clients.</summary>
public sealed class FrameworkTests
{
    private static readonly int[] Sizes = [.. Enumerable.Range(0, 60).Select(index => 1 + (index % 20 == 19 ? 600_000 : index * 97))];

    [Theory, EveryDispatch(Reference = false)]
    public void Mqtt_broker_delivers_to_a_subscriber(string transport)
    {
        using TestApp app = new TestApp(transport).Listen(port => port.UseMqtt());
        app.Builder.Services.AddHostedMqttServer(broker => broker.WithoutDefaultEndpoint()).AddMqttConnectionHandler().AddConnections();
        app.Start();
        using IMqttClient subscriber = ConnectMqtt(app.EndPoint), publisher = ConnectMqtt(app.EndPoint);
        var received = Channel.CreateUnbounded<byte[]>();
        subscriber.ApplicationMessageReceivedAsync += message => received.Writer.WriteAsync(message.ApplicationMessage.Payload.ToArray()).AsTask();
        subscriber.SubscribeAsync("meters/#", MqttQualityOfServiceLevel.AtLeastOnce).Done();

        foreach (int size in Sizes) publisher.PublishBinaryAsync("meters/1", Samples.Bytes(size), MqttQualityOfServiceLevel.AtLeastOnce).Done();

        Assert.All(Sizes, size => Assert.True(Samples.Bytes(size).AsSpan().SequenceEqual(received.Reader.ReadAsync().Done())));
        publisher.DisconnectAsync().Done();
        subscriber.DisconnectAsync().Done();
    }

    [Theory, EveryDispatch(Reference = false)]
    public void SignalR_broadcasts_over_each_of_its_transports(string transport)
    {
        using TestApp app = new TestApp(transport).Listen();
        app.Builder.Services.AddSignalR();
        app.Start(web => web.MapHub<Room>("/room"));
        var heard = Channel.CreateUnbounded<string>();
        HttpTransportType[] kinds = [HttpTransportType.WebSockets, HttpTransportType.ServerSentEvents, HttpTransportType.LongPolling];
        HubConnection[] members = [.. kinds.Select(kind => new HubConnectionBuilder().WithUrl(app.Url("/room"), kind).Build())];
        foreach (HubConnection member in members)
        {
            member.On<string>("Heard", text => heard.Writer.TryWrite(text));
            member.StartAsync().Done();
            member.InvokeAsync(nameof(Room.Join)).Done();
        }

        foreach ((int index, HubConnection member) in members.Index())
        {
            member.InvokeAsync(nameof(Room.Say), $"hello from {index}").Done();
            Assert.All(members, _ => Assert.Equal($"hello from {index}", heard.Reader.ReadAsync().Done()));
        }
        foreach (HubConnection member in members) member.DisposeAsync().AsTask().Done();
    }

    [Theory, EveryDispatch(Reference = false)]
    public void Grpc_streams_both_ways_at_once(string transport)
    {
        using TestApp app = new TestApp(transport).Listen(port => port.Protocols = HttpProtocols.Http2);
        app.Builder.Services.AddGrpc();
        app.Start(web => web.MapGrpcService<RelayService>());
        using var channel = GrpcChannel.ForAddress(app.Url(), new() { HttpHandler = new SocketsHttpHandler { UseProxy = false }, DisposeHttpClient = true });
        using AsyncDuplexStreamingCall<Parcel, Parcel> call = new Relay.RelayClient(channel).Bounce();
        Parcel[] parcels = [.. Sizes.Select(size => new Parcel { Content = ByteString.CopyFrom(Samples.Bytes(size)) })];

        Task<Parcel[]> returned = Task.Run(() => call.ResponseStream.ReadAllAsync().ToArrayAsync().AsTask());
        foreach (Parcel parcel in parcels) call.RequestStream.WriteAsync(parcel).Done();
        call.RequestStream.CompleteAsync().Done();

        Assert.Equal(parcels, returned.Done());
    }

    private static IMqttClient ConnectMqtt(IPEndPoint broker)
    {
        IMqttClient client = new MqttClientFactory().CreateMqttClient();
        client.ConnectAsync(new MqttClientOptionsBuilder().WithEndPoint(broker).Build()).Done();
        return client;
    }

    private sealed class Room : Hub
    {
        public Task Join() => Groups.AddToGroupAsync(Context.ConnectionId, "all");

        public Task Say(string text) => Clients.Group("all").SendAsync("Heard", text);
    }

    private sealed class RelayService : Relay.RelayBase
    {
        public override async Task Bounce(IAsyncStreamReader<Parcel> requestStream, IServerStreamWriter<Parcel> responseStream, ServerCallContext context)
        {
            await foreach (Parcel parcel in requestStream.ReadAllAsync()) await responseStream.WriteAsync(parcel);
        }
    }
}
