using System.Threading.Channels;
using Grpc.Net.Client;
using Microsoft.AspNetCore.Http.Connections;
using Microsoft.AspNetCore.SignalR.Client;

namespace TcpKv.FrameworksApp;

internal static class Clients
{
    /// <summary>Makes a fixed number of calls over gRPC and SignalR. Gives 0 if every answer was right.</summary>
    public static async Task<int> CallAsync(string grpcUrl, string hubUrl)
    {
        HttpClient.DefaultProxy = new System.Net.WebProxy();
        using var channel = GrpcChannel.ForAddress(grpcUrl);
        var grpc = new Echo.EchoClient(channel);
        await using HubConnection hub = new HubConnectionBuilder().WithUrl(hubUrl, HttpTransportType.WebSockets).Build();
        var heard = Channel.CreateBounded<string>(1);
        hub.On<string>("Heard", text => heard.Writer.TryWrite(text));
        await hub.StartAsync();

        foreach (string text in Enumerable.Range(0, 50).Select(number => $"call {number}"))
        {
            await hub.SendAsync(nameof(EchoHub.Say), text);
            if ((await grpc.SayAsync(new Words { Text = text })).Text != text || await heard.Reader.ReadAsync() != text)
                return 1;
        }
        return 0;
    }
}
