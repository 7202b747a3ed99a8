using System.Globalization;
using System.Text;
using Microsoft.AspNetCore.Http;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>HTTP/1.1 by hand, for tests that must choose the connection and the moment of each request.</summary>
internal static class PlainHttp
{
    public static void Ask(this Peer client, string path, int bodyLength = 0) =>
        client.Send($"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {bodyLength}\r\n\r\n");

    public static byte[] ReceiveBody(this Peer client)
    {
        int length = 0;
        for (string line; (line = client.ReceiveLine()) != "";)
        {
            if (line.Split(": ") is ["Content-Length", var value]) length = int.Parse(value, CultureInfo.InvariantCulture);
        }
        return client.Receive(length);
    }

    public static string ReceiveText(this Peer client) => Encoding.UTF8.GetString(client.ReceiveBody());

    public static string Get(this Peer client, string path)
    {
        client.Ask(path);
        return client.ReceiveText();
    }

    public static Task ReplyAsync(this HttpContext context, string text)
    {
        context.Response.ContentLength = text.Length;
        return context.Response.WriteAsync(text);
    }
}
