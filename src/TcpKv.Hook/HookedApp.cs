using System.Reflection;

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

    /// <summary>
    /// Whether its own code names a web host, which is all that can be known before <c>Main</c>. A job that shares a library
    /// with a service has Kestrel too, but doesn't name one.
    /// </summary>
    public static bool NamesWebHost() => Assembly.GetEntryAssembly()?.GetReferencedAssemblies()
        .Any(reference => reference.Name is "Microsoft.AspNetCore" or "Microsoft.AspNetCore.Hosting" or "Microsoft.AspNetCore.Hosting.Abstractions") == true;
}
