using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using Microsoft.AspNetCore.Hosting.Server;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;

namespace TcpKv.Hook;

/// <summary>Puts the hook's copy of TcpKv under an ASP.NET Core app, unless the app has its own.</summary>
internal static class WebHostSetup
{
    // Compiling a method loads the assemblies that it names, so a method that names TcpKv's must wait until they can be found.
    private const MethodImplOptions CompiledWhenCalled = MethodImplOptions.NoInlining;

    [MethodImpl(CompiledWhenCalled)]
    public static void BeforeMain()
    {
        if (!HookedApp.HasOwnTcpKv && HookedApp.NamesWebHost())
            WithTcpKv([MethodImpl(CompiledWhenCalled)] () => TransportSetup.BeforeMain());
    }

    [MethodImpl(CompiledWhenCalled)]
    public static void Apply(object hostBuilder)
    {
        if (hostBuilder is not IHostBuilder builder) return;

        if (HookedApp.IsCompared) builder.ConfigureAppConfiguration((_, configuration) => ComparisonSetup.AddSettings(configuration));
        builder.ConfigureServices(AddServices);
    }

    private static void AddServices(HostBuilderContext context, IServiceCollection services)
    {
        if (!services.Any(service => service.ServiceType == typeof(IServer))) return;

        if (HookedApp.IsCompared) ComparisonSetup.UnhookChildProcesses();
        if (HookedApp.HasOwnTcpKv) return;

        try
        {
            WithTcpKv([MethodImpl(CompiledWhenCalled)] () => TransportSetup.Add(context, services));
            Progress.Mark(HookContract.AttachedFile);
        }
        catch (Exception error) when (!HookedApp.IsCompared)
        {
            // The app may have a TcpServer section that means something else, or the hook's folder may lack a file.
            PoolSpinning.Restore();
            Console.Error.WriteLine($"TcpKv's startup hook leaves this program alone: {error.Message.TrimEnd()}");
        }
    }

    private static void WithTcpKv(Action use)
    {
        AssemblyLoadContext.Default.Resolving -= FindBesideHook;
        AssemblyLoadContext.Default.Resolving += FindBesideHook;
        use();
    }

    private static Assembly? FindBesideHook(AssemblyLoadContext context, AssemblyName name) => name.Name is "TcpKv.Engine" or "TcpKv.AspNetCore"
        ? context.LoadFromAssemblyPath(Path.Combine(Path.GetDirectoryName(typeof(WebHostSetup).Assembly.Location)!, $"{name.Name}.dll"))
        : null;
}
