using System.Reflection;
using System.Reflection.Metadata;
using System.Runtime.InteropServices;

namespace TcpKv.Hook;

/// <summary>What kind of program the hook finds itself in. It is asked before the hook's own copy of TcpKv can be found.</summary>
internal static class HookedApp
{
    /// <summary>A program on .NET 10 may still have the packages of ASP.NET Core 2.</summary>
    public static bool HasKestrel { get; } =
        Type.GetType("Microsoft.AspNetCore.Server.Kestrel.Core.KestrelServerOptions, Microsoft.AspNetCore.Server.Kestrel.Core")?.Assembly.GetName().Version?.Major >= 10;

    public static bool HasOwnTcpKv { get; } = HasKestrel && Type.GetType("TcpKv.Engine.TcpServerOptions, TcpKv.Engine") is not null;

    /// <summary>Whether <c>tcpkv compare</c> has started it.</summary>
    public static bool IsCompared { get; } = Environment.GetEnvironmentVariable(HookContract.ToolVariable) is not null;

    /// <summary>Whether its own code uses <c>WebApplication</c>, whose builder would run <c>UseTcpKv()</c> at once and not as the host is built.</summary>
    public static bool NamesWebApplication() => NamesType("WebApplication");

    /// <summary>
    /// Whether its own code makes a web host of a kind that the hook can serve, which is all that can be known before <c>Main</c>. A job
    /// that shares a library with a service has Kestrel too, but names no such type. Nor does an app on the obsolete <c>WebHostBuilder</c>.
    /// </summary>
    public static bool NamesWebHost() => NamesWebApplication() || NamesType("GenericHostBuilderExtensions") || NamesType("GenericHostWebHostBuilderExtensions");

    /// <summary>Whether its own code names a setting that the runtime reads only once, when a socket is first used.</summary>
    public static bool NamesSocketSetting() => HasLiteral("System.Net.DisableIPv6") || HasLiteral("DOTNET_SYSTEM_NET_");

    private static unsafe bool HasLiteral(string text) => Assembly.GetEntryAssembly() is { } entry && entry.TryGetRawMetadata(out byte* start, out int length)
        && new ReadOnlySpan<byte>(start, length).IndexOf(MemoryMarshal.AsBytes(text.AsSpan())) >= 0;

    // Reflection can't list the types that an assembly refers to, and an app in a single file has no path to read.
    private static unsafe bool NamesType(string name)
    {
        if (Assembly.GetEntryAssembly() is not { } entry || !entry.TryGetRawMetadata(out byte* start, out int length)) return false;

        var metadata = new MetadataReader(start, length);
        return metadata.TypeReferences.Any(type => metadata.StringComparer.Equals(metadata.GetTypeReference(type).Name, name));
    }
}
