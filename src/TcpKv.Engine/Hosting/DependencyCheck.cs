using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using Microsoft.Extensions.DependencyInjection;

namespace TcpKv.Engine.Hosting;

/// <summary>
/// Finds at the start what would otherwise fail every connection. It reads constructors and makes nothing, since making
/// a service can have effects; so it can't see into a service that a factory makes.
/// </summary>
internal sealed class DependencyCheck(IServiceCollection services, IServiceProvider provider)
{
    private const DynamicallyAccessedMemberTypes Constructors = DynamicallyAccessedMemberTypes.PublicConstructors;

    private readonly IServiceProviderIsService? _registry = provider.GetService<IServiceProviderIsService>();
    private readonly HashSet<Type> _path = [];
    private readonly HashSet<Type> _sound = [];

    /// <exception cref="TcpServerStartException">The handler can't be made.</exception>
    public void Require([DynamicallyAccessedMembers(Constructors)] Type handler)
    {
        if (_registry is null) return;

        ConstructorInfo[] all = handler.GetConstructors();
        ConstructorInfo chosen = all.FirstOrDefault(IsPreferred) ?? all[0];
        if (FindFault(chosen) is { } fault) throw new TcpServerStartException($"{handler.Name} needs {fault}.");

        static bool IsPreferred(ConstructorInfo constructor) => constructor.IsDefined(typeof(ActivatorUtilitiesConstructorAttribute));
    }

    private string? FindFault(ConstructorInfo constructor) =>
        constructor.GetParameters().Select(FindFault).FirstOrDefault(fault => fault is not null);

    private string? FindFault(ParameterInfo parameter)
    {
        Type type = parameter.ParameterType;
        if (parameter.GetCustomAttribute<FromKeyedServicesAttribute>() is { Key: { } key })
        {
            bool isMissing = _registry is IServiceProviderIsKeyedService keyed && !keyed.IsKeyedService(type, key);
            return isMissing && !parameter.HasDefaultValue ? $"{type}, which isn't registered with the key '{key}'" : null;
        }
        if (!_registry!.IsService(type)) return parameter.HasDefaultValue ? null : $"{type}, which isn't registered as a service";

        ServiceDescriptor? service = services.LastOrDefault(service => service.ServiceType == type && !service.IsKeyedService);
        return service?.ImplementationType is { } implementation && FindFault(implementation) is { } fault
            ? $"{type}, which needs {fault}"
            : null;
    }

    private string? FindFault([DynamicallyAccessedMembers(Constructors)] Type implementation)
    {
        if (_sound.Contains(implementation)) return null;
        if (!_path.Add(implementation)) return "itself";

        // The container takes whichever constructor it can satisfy.
        string?[] faults = [.. implementation.GetConstructors().Select(FindFault)];
        _path.Remove(implementation);
        if (!faults.Contains(null)) return faults.FirstOrDefault() ?? "a public constructor";

        _sound.Add(implementation);
        return null;
    }
}
